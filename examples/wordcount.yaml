# Counts words in four steps: write some text, count each part, merge the counts, clean up.
# It needs only a shell, sed and coreutils, and writes only to a temporary folder of its own.
name: wordcount
timeout: 5m
env:
  LC_ALL: C

tasks:
  prepare:
    run: |
      work="${TMPDIR:-/tmp}/ganger-wordcount-$(id -u)-$GANGER_JOB"
      mkdir -m 700 "$work"
      seq 400000 | sed "s/.*/the gang lays the track/" > "$work/north.txt"
      seq 300000 | sed "s/.*/the ganger walks the line/" > "$work/south.txt"
      seq 200000 | sed "s/.*/the train follows the gang/" > "$work/east.txt"
      seq 100000 | sed "s/.*/the track meets the train/" > "$work/west.txt"
      echo "wrote $(cat "$work"/*.txt | wc -w) words to $work"

  count:
    after: prepare
    each: [north, south, east, west] # one replica for each, as many at a time as fit
    run: |
      cd "${TMPDIR:-/tmp}/ganger-wordcount-$(id -u)-$GANGER_JOB"
      tr ' ' '\n' < "$GANGER_ITEM.txt" | sort -T . | uniq -c > "$GANGER_ITEM.counts"
      sleep 1 # long enough to watch
      echo "$GANGER_ITEM has $(wc -l < "$GANGER_ITEM.counts") different words"

  merge:
    after: count # once every replica has succeeded
    run: |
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
      } | sort -rn | sed -n 1,5p

  clean:
    finally: true # also after a failure, a timeout or Ctrl-C
    run: |
      rm -rf "${TMPDIR:-/tmp}/ganger-wordcount-$(id -u)-$GANGER_JOB"
      echo "cleaned up; verdict: $GANGER_VERDICT"
