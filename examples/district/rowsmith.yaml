# yaml-language-server: $schema=.rowsmith/schema.json
# The same as: rowsmith map --sis alder --input data --output out --transformers transformers/index.ts --diff
name: district
steps:
  roster:
    mapping: alder
    input: data
    output: out
    transformers: transformers/index.ts
    diff: true
