# Keep units from starting at boot
set -e
for unit; do
	# A mask would take the place of the administrator's own unit file.
	if [ -f "/etc/systemd/system/$unit" ]; then verb=disable; else verb=mask; fi
	systemctl "$verb" -- "$unit"
done
