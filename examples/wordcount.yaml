# Counts words in four steps: write some text, count each part, merge the counts, clean up.
# It needs only sh and coreutils, and writes only to a temporary folder of its own.
name: wordcount
timeout: 5m
env:
  LC_ALL: C

tasks:
  prepare:
    run: |
      set -e
      work="${TMPDIR:-/tmp}/ganger-wordcount-$(id -u)-$GANGER_JOB"
      mkdir -m 700 "$work"
      yes "the gang lays the track" | head -n 400000 > "$work/north.txt"
      yes "the ganger walks the line" | head -n 300000 > "$work/south.txt"
      yes "the train follows the gang" | head -n 200000 > "$work/east.txt"
      yes "the track meets the train" | head -n 100000 > "$work/west.txt"
      echo "wrote $(cat "$work"/*.txt | wc -w) words to $work"

  count:
    after: prepare
    each: [north, south, east, west] # one replica for each, as many at a time as fit
    run: |
      set -e
      cd "${TMPDIR:-/tmp}/ganger-wordcount-$(id -u)-$GANGER_JOB"
      tr ' ' '\n' < "$GANGER_ITEM.txt" | sort -T . | uniq -c > "$GANGER_ITEM.counts"
      sleep 1 # long enough to watch
      echo "$GANGER_ITEM has $(wc -l < "$GANGER_ITEM.counts") different words"

  merge:
    after: count # once every replica has succeeded
    run: |
      set -e
      cd "${TMPDIR:-/tmp}/ganger-wordcount-$(id -u)-$GANGER_JOB"
      sort -b -k 2 *.counts | {
        read -r total current
        while read -r count word; do
          if [ "$word" != "$current" ]; then
            echo "$total $current"
            total=0 current=$word
          fi
          total=$((total + count))
        done
        echo "$total $current"
      } | sort -rn | head -n 5

  clean:
    finally: true # also after a failure, a timeout or Ctrl-C
    run: |
      rm -rf "${TMPDIR:-/tmp}/ganger-wordcount-$(id -u)-$GANGER_JOB"
      echo "cleaned up; verdict: $GANGER_VERDICT"
