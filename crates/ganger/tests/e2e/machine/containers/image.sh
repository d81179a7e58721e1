#!/bin/sh
# Prints an image's files as an archive: BusyBox, with the account `app`, and this machine's ssh.
set -e
root=$(mktemp -d)
trap 'rm -rf "$root"' EXIT
chmod 755 "$root"
cd "$root"
mkdir -p bin etc home/app
mkdir -m 1777 tmp
cp /bin/busybox bin
chroot . /bin/busybox --install -s /bin
printf 'root:x:0:0::/root:/bin/sh\napp:x:1000:1000::/home/app:/bin/sh\n' >etc/passwd
chown 1000:1000 home/app
set -- /usr/bin/ssh /usr/bin/ssh-keygen /usr/sbin/sshd
ldd "$@" | grep -o '/[^ :]*' | sort -u | xargs cp --dereference --parents --target-directory .
tar -c .
