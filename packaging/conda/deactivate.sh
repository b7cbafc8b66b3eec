# shellcheck shell=sh
# Takes out of PATH what activate.sh has put in.
PATH=":$PATH:"
case $PATH in
*":$CONDA_PREFIX/opt/tutti/bin:"*) PATH="${PATH%%":$CONDA_PREFIX/opt/tutti/bin:"*}:${PATH#*":$CONDA_PREFIX/opt/tutti/bin:"}" ;;
esac
PATH=${PATH#:}
export PATH="${PATH%:}"
