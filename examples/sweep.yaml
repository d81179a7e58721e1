# A parameter sweep: six trials, two at a time. One trial fails at first and is retried.
name: sweep
max_failures: 3

tasks:
  trial:
    matrix: # each combination is a replica, and gets these as environment variables
      RATE: [0.1, 0.01, 0.001]
      SEED: [1, 2]
    parallelism: 2
    resources: {cpu: 0.5, memory: 64Mi}
    timeout: 1m
    retries: 2
    retry_on: 75 # any other failure is final
    backoff: 500ms
    run: |
      if [ "$GANGER_INDEX" = 3 ] && [ "$GANGER_ATTEMPT" = 1 ]; then
        echo "a passing fault" >&2
        exit 75
      fi
      sleep 1
      echo "rate $RATE, seed $SEED: finished on attempt $GANGER_ATTEMPT"

  report:
    after: {trial: ended} # whether or not every trial succeeded
    run: [echo, "job $(GANGER_JOB) has tried everything"]
