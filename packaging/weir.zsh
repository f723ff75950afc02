#compdef weir
# Commands, flags and names are read off the program's help.

local program=${(Q)words[1]/#\~/$HOME} page line usage about value action
local -a specs

if (( CURRENT == 2 )) || [[ $words[2] == help ]]; then
  for line in ${(M)${(f)"$($program --help 2>/dev/null)"}:#  [a-z]##  *}; do
    specs+=( "${${line#  }/  ##/:}" )
  done
  _describe command specs
  return
fi

page=$($program help $words[2] 2>/dev/null)
if [[ $page == *'[FLAGS] '(MODEL|REPO)* ]]; then
  line=$($program --help | sed -n '/^Models with short names:/,/^$/s/^ //p' | tr -d '\n')
  specs+=( "1:model:{_alternative 'names:short name:($line)' files:file:_files}" )
fi
for line in ${(M)${(f)page}:#  -*}; do
  usage=${${line#  }%%  *}
  about=${${${line#  $usage}## ##}//(#m)[\[\]\\]/\\$MATCH}
  value=${usage#* }
  case $value in
    $usage) specs+=( "${usage}[$about]" ); continue ;;
    *\|FILE) action="{compadd ${${value%\|FILE}//\|/ }; _files}" ;;
    *\|*) action="(${value//\|/ })" ;;
    DIR|MODEL) action='_files -/' ;;
    F|FILE|OUT|PATH) action=_files ;;
    *) action=' ' ;;
  esac
  specs+=( "*${usage%% *}=[$about]:${value//:/\\:}:$action" )
done

shift words
(( CURRENT-- ))
_arguments -S $specs '*:file:_files'
