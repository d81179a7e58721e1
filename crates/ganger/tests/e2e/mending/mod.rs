//! Changing a job and going on with it, acting on many jobs, and the limits that a queue sets.

mod changes;
mod many;
mod queues;

/// Replica 0 takes 60 MiB if it has been given 100, and otherwise far more until it is killed.
const NEEDS_100_MIB: &str = r#"
echo "$GANGER_INDEX $((GANGER_MEMORY >> 20))" >> given
[ "$GANGER_INDEX" = 0 ] || exit 0
if [ "$GANGER_MEMORY" -ge $((100 << 20)) ]; then
    dd if=/dev/zero of=/dev/null bs=60M count=1
else
    dd if=/dev/zero of=/dev/null bs=200M
fi
"#;
