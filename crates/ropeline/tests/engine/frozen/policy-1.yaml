# Every field of the first policy format. Later releases must read it alike, so it is never edited.
trusted_proxies: [10.0.0.0/8, "2001:db8:ffff::1"]
ipv6_prefix: 56
cors_origins: ["https://shop.example"]
headers: [x-ratelimit-seconds, ietf-10]

rules:
  - name: login
    match: { method: [POST, PUT], path: /login/*, host: { regex: '^shop\.' }, cookie.staff: { not: "*" } }
    key: ip
    limits: [{ rate: 5/min, algorithm: sliding_log }]
    on_store_error: deny

  - name: api
    match: { path: /api/* }
    key: header.x-api-key | query.key
    cost: 2
    limits: [{ rate: 10r/s, burst: 20, algorithm: token_bucket }]
    on_store_error: local
    overrides:
      - { match: { ip: 192.0.2.0/24 }, limits: [] }
      - { match: { header.x-api-key: [k-19, k-52] }, limits: [{ rate: 1000 per hour, algorithm: fixed_window }] }
      - { match: { path: /api/export }, cost: 10 }

  - name: budget
    key: [team, model]
    unit: tokens
    count_denied: true
    limits: [50000000/month]
    on_store_error: allow

  - name: queue
    match: { job: "*" }
    key: []
    limits: [{ rate: 3/10s, algorithm: leaky_bucket, queue: 10 }]

  - name: site
    key: site
    limits: [{ rate: 90/min, algorithm: sliding_counter }]
    sync: { every: 250ms, drift: 1% }

  - name: trial
    key: trial
    shadow: true
    limits: [0/d]
