#!/bin/sh
# The replayer must stop at the first wrong or malformed line, and name it.
set -eu

replay=$1
file=$(mktemp)
trap 'rm -f "$file"' EXIT

# refuses LINE MESSAGE: LINE comes after three good ones, and before a bad one.
refuses() {
	printf '%s\n' 'qp 8 1 paged -> ok' 'reg 1 4096 scattered -> ok' \
		'attach 8 -> flags=1 pages=1' '# a comment' "$1" nonsense >"$file"
	if said=$("$replay" "$file" 2>&1) || [ "$said" != "$file:5: $2" ]; then
		echo "for '$1' it said: $said" >&2
		exit 1
	fi
}

refuses 'attach 8 -> flags=1 pages=1' "expected 'flags=1 pages=1', got 'flags=0 pages=1'"
refuses 'query 8 1 -> ok' "expected 'ok', got 'ENOMEM'"
refuses 'age -> ok ok' "expected 'ok ok', got 'ok'"
refuses 'age' "malformed: not of the form 'step -> result'"
refuses 'age ->' "malformed: not of the form 'step -> result'"
refuses '-> ok' 'malformed: unknown step'
refuses 'grow 1 -> ok' 'malformed: unknown step'
refuses 'age 1 -> ok' 'malformed: wrong number of arguments'
refuses 'detach 9 -> ok' 'malformed: no such QP or mem'
refuses 'detach -8 -> ok' 'malformed: not a decimal number of 64 bits'
refuses 'shrink 18446744073709551616 -> ok' 'malformed: not a decimal number of 64 bits'
refuses 'query 8 4294967296 -> ENOMEM' 'malformed: a page index has 32 bits'
refuses 'busy 8 2 -> ok' 'malformed: unknown last argument'
refuses 'qp 8 1 paged -> ok' 'malformed: that QP exists'
refuses 'reg 1 4096 scattered -> ok' 'malformed: that key is 0 or in use'
refuses 'reg 2 4097 scattered -> ok' 'malformed: a mem is a whole number of pages, under 4 GiB'
refuses 'dereg 1 -> ok' 'malformed: that mem is in use'

: >"$file"
for path in "$file" "$file.missing" /; do
	if "$replay" "$path" 2>/dev/null; then
		echo "it passed $path" >&2
		exit 1
	fi
done
