import { Argument, Command } from 'commander';
import { print } from '../output/terminal.js';

/** The arms of a shell's `case`, which give the words that may follow each command. The innermost come first. */
function armsOf(parent: Command, path: string): string[] {
  const words = [
    ...parent.commands.map((child) => child.name()),
    ...parent.options.filter(({ hidden }) => !hidden).flatMap(({ long }) => long ?? []),
    '--help',
  ];
  return [
    ...parent.commands.flatMap((child) => armsOf(child, `${path}${child.name()} `)),
    `    "${path}"*) choices="${words.join(' ')}" ;;`,
  ];
}

export const command: Command = new Command('completion')
  .description('print a script that completes commands and flags; load it with: source <(rowsmith completion bash)')
  .addArgument(new Argument('<shell>').choices(['bash', 'zsh']))
  .action((shell: string) =>
    print(`${shell === 'zsh' ? 'autoload -U +X bashcompinit && bashcompinit\n' : ''}_rowsmith() {
  local choices
  case "\${COMP_LINE#* }" in
${armsOf(command.parent as Command, '').join('\n')}
  esac
  COMPREPLY=($(compgen -W "$choices" -- "\${COMP_WORDS[COMP_CWORD]}"))
}
complete -o default -F _rowsmith rowsmith
`),
  );
