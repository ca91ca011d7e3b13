import { Argument, Command } from 'commander';
import { print } from '../output/terminal.js';

/** The arms of a shell's `case`, which give the words that may follow each command. The innermost come first. */
function armsOf(parent: Command, path: string): string[] {
  const options = parent.options.filter(({ hidden, long }) => long && !hidden);
  const words = [
    ...parent.commands.map((child) => child.name()),
    ...parent.registeredArguments.flatMap(({ argChoices }) => argChoices ?? []),
    ...options.map(({ long }) => long),
    '--help',
  ];
  // A value with no choices is left to the shell, which offers files.
  const values = options
    .filter(({ required }) => required)
    .map(({ long, argChoices = [] }) => `    "${path}"*"${long} ") choices="${argChoices.join(' ')}" ;;`);
  return [
    ...parent.commands.flatMap((child) => armsOf(child, `${path}${child.name()} `)),
    ...values,
    `    "${path}"*) choices="${words.join(' ')}" ;;`,
  ];
}

/** `bashcompinit` needs zsh's own completion system, which a shell starts only if its user has asked for it. */
const ZSH_SETUP = `(( $+functions[compdef] )) || { autoload -U compinit && compinit -i; }
autoload -U +X bashcompinit && bashcompinit
`;

export const command: Command = new Command('completion')
  .description('print a script that completes commands and flags; load it with: source <(rowsmith completion bash)')
  .addArgument(new Argument('<shell>').choices(['bash', 'zsh']))
  .action((shell: string) =>
    print(`${shell === 'zsh' ? ZSH_SETUP : ''}_rowsmith() {
  local choices
  case "\${COMP_WORDS[*]:1:$((COMP_CWORD - 1))} " in
${armsOf(command.parent as Command, '').join('\n')}
  esac
  COMPREPLY=($(compgen -W "$choices" -- "\${COMP_WORDS[COMP_CWORD]}"))
}
complete -o default -F _rowsmith rowsmith
`),
  );
