#!/usr/bin/env bash
# Usage: deb.sh PATH/TO/ganger [FOLDER]
#
# Packs a built program, with its manual, man pages, completions and systemd units, as a Debian
# package in FOLDER. Installing it starts and stops nothing.
set -euo pipefail
binary=$(realpath "${1:?give the path of the built program}") out=$(realpath "${2:-.}")
cd "$(dirname "$0")/.."
root=$(mktemp --directory)
trap 'rm -rf "$root"' EXIT
umask 022
chmod 755 "$root"

# put PATH, from standard input.
put() { install -D --mode 644 /dev/stdin "$root/$1"; }

install -D "$binary" "$root/usr/bin/ganger"
"$binary" generate completions bash | put usr/share/bash-completion/completions/ganger
"$binary" generate completions zsh | put usr/share/zsh/vendor-completions/_ganger
"$binary" generate completions fish | put usr/share/fish/vendor_completions.d/ganger.fish
"$binary" generate man "$root/usr/share/man/man1" >/dev/null
gzip --no-name "$root"/usr/share/man/man1/*
unit() { sed 's|^ExecStart=[^ ]*|ExecStart=/usr/bin/ganger|' "examples/systemd/$1"; }
unit ganger.service | put usr/lib/systemd/user/ganger.service
unit ganger-shared.service | put usr/lib/systemd/system/ganger-shared.service
mkdir -p "$root/usr/share/doc/ganger"
cp --recursive --no-preserve mode README.md CHANGELOG.md LICENSE-* docs examples "$root/usr/share/doc/ganger"

read -r _ version < <("$binary" --version)
read -r _ glibc < <(getconf GNU_LIBC_VERSION)
put DEBIAN/control <<END
Package: ganger
Version: $version
Architecture: $(dpkg --print-architecture)
Maintainer: The Ganger project
Depends: libc6 (>= $glibc), libgcc-s1
Section: admin
Description: job scheduler for one machine or Kubernetes
 It runs batch jobs, distributed training and services, with no set-up.
END
dpkg-deb --root-owner-group --build "$root" "$out"
