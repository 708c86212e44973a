# Shield a slow service: requests reach it evenly, and no one client can fill the queue.
rules:
  - name: pace
    key: []
    limits: [{ rate: 20/s, algorithm: leaky_bucket, queue: 100 }]

  - name: fair-share
    key: ip
    limits: [{ rate: 5/s, burst: 20 }]

  # A tighter limit on trial: it reports whom it would refuse, and refuses nobody.
  - name: fair-share-next
    key: ip
    limits: [{ rate: 2/s, burst: 10 }]
    shadow: true
