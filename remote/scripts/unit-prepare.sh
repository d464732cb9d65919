# Prepare a unit's run.
# Arguments: the run's folder; a digest of its arguments. Standard input is its command.
set -eu
umask 077
mkdir -p "$1"
cd "$1"
cat >command
echo "$2" >digest
: >output
: >status
# What systemd runs. It locks the output for as long as the command runs, and
# succeeds whatever the command does, so that no failed unit is left.
cat >main <<'MAIN'
run=${0%/*}
exec >>"$run/output" 2>&1 9<"$run/output" 8<"$run/command"
rm "$run/command"
flock 9
umask 022
eval "$(cat <&8)" 8<&- 9<&-
echo $? >"$run/status"
MAIN
