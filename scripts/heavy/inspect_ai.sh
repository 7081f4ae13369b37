#!/usr/bin/env bash
# An environment with Inspect AI, which runs the `inspect` export in the tests. It borrows geoexam from the project's.
set -euo pipefail
UV="${UV:-uv}"
home="${XDG_CACHE_HOME:-$HOME/.cache}/geoexam-tools/inspect-ai"

wanted="$(cksum <"$0") $PWD"
[ "$(cat "$home/ready" 2>/dev/null)" = "$wanted" ] && exit 0

rm -rf "$home"
"$UV" venv -q --python .venv/bin/python "$home"
"$UV" pip install -q --no-config --python "$home/bin/python" --no-compile-bytecode inspect-ai
site='import sysconfig; print(sysconfig.get_path("purelib"))'
printf '%s\n' "$PWD" "$(.venv/bin/python -c "$site")" >"$("$home/bin/python" -c "$site")/geoexam.pth"
echo "$wanted" >"$home/ready"
