# shellcheck shell=bash
# Completion for archctl, in bash, and in zsh after bashcompinit.
_archctl() {
  local word
  COMPREPLY=()
  while read -r word; do
    [[ $word == "${COMP_WORDS[COMP_CWORD]}"* ]] && COMPREPLY+=("$word")
  done < <("${COMP_WORDS[0]}" --complete "${COMP_WORDS[@]:1:COMP_CWORD}")
}
complete -o default -F _archctl archctl
