max_failures: 10
tasks:
  # The kernel kills the second part, and the shell goes on, and exits with 0.
  parts:
    image: localhost/ssh:1
    resources: {cpu: 0.1, memory: 40Mi}
    run: |
      for mib in 1 200 2; do
        (dd if=/dev/zero of=/dev/null bs=${mib}M count=1 2>/dev/null && echo "part $mib written") 2>/dev/null &
      done
      wait
      sleep 3
  publish: {run: echo published, after: parts}

  lines:
    image: localhost/ssh:1
    resources: {cpu: 0.1}
    run: |
      sh -c 'exit 3'
      echo went on
