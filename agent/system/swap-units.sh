# List the units that turn swap on at boot
for wants in /etc/systemd/system/*.wants /etc/systemd/system/*.requires /run/systemd/generator*/*.wants /run/systemd/generator*/*.requires; do
	for link in "$wants"/*.swap "$wants"/zramswap.service "$wants"/zram-config.service "$wants"/dphys-swapfile.service; do
		[ -L "$link" ] || continue
		case $wants in
		*/swap.target.*) unit=swap.target ;;
		*) unit=${link##*/} ;;
		esac
		# A masked unit is a link to /dev/null.
		[ -c "/etc/systemd/system/$unit" ] || printf '%s\n' "$unit"
	done
done
