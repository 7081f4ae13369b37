#!/usr/bin/env bash
# Label Studio, in its own environment in the user's cache, and nginx for the test of the proxy recipe.
set -euo pipefail
.venv/bin/python -c 'from geoexam.review.studio.server import install; install()'
PATH="$PATH:/usr/sbin" command -v nginx >/dev/null && exit 0
if ! command -v apt-get >/dev/null; then
  echo "Install nginx, so that it is on the PATH." >&2
  exit 1
fi
as_root() { if [ "$(id -u)" = 0 ]; then "$@"; else sudo "$@"; fi; }
# The package is unpacked rather than installed, since installing it would start a server on port 80.
folder="${XDG_CACHE_HOME:-$HOME/.cache}/geoexam/nginx"
[ -x "$folder/usr/sbin/nginx" ] && exit 0
mkdir -p "$folder"
as_root apt-get update -qq
(cd "$folder" && apt-get download -qq nginx && dpkg-deb -x nginx_*.deb . && rm nginx_*.deb)
