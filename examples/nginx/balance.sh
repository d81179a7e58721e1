#!/bin/sh
# Writes the whole list each time, so that a call which is repeated does no harm.
set -eu
for member in $GANGER_MEMBERS; do
    echo "server $member;"
done >next-members
mv next-members members.conf

# A reload only sends a signal. The old list is in use until its workers stop accepting.
accepting() { pgrep --parent "$(cat nginx.pid)" --full 'worker process *$'; }
old=$(accepting)
nginx -p "$PWD" -c nginx.conf -e stderr -s reload
while accepting | grep -qxF "$old"; do sleep 0.02; done
