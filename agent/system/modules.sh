# Say how the kernel stands to each module
if [ ! -e "/lib/modules/$(uname -r)/modules.dep" ]; then
	for module; do
		if [ -d "/sys/module/$module" ]; then echo "$module fixed"; else echo "$module unknown"; fi
	done
	exit
fi
for module; do
	state=present
	if [ ! -d "/sys/module/$module" ]; then
		# A dry run prints nothing for what is built in. Hardening guides ban a module with an install line.
		work=$(modprobe --dry-run --verbose -- "$module" 2>/dev/null) || work=fails
		case $work in
		'') ;;
		fails | *install\ */true* | *install\ */false*) state=missing ;;
		*) state=loadable ;;
		esac
	fi
	echo "$module $state"
done
