#!/bin/sh
# Writes the whole list each time, so that a call which is repeated does no harm.
set -eu
for member in $GANGER_MEMBERS; do
    echo "server $member;"
done >next-members
mv next-members members.conf
nginx -p "$PWD" -c nginx.conf -e stderr -s reload
