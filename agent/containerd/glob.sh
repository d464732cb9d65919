# List the files that match a pattern
IFS=
for file in $1; do
	if [ -f "$file" ]; then printf '%s\0' "$file"; fi
done
