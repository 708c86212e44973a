# A public API behind a load balancer: strict on logins, generous to known keys.
trusted_proxies: [10.0.0.0/8]
rules:
  - name: login
    match: { method: POST, path: /login }
    key: ip
    limits: [{ rate: 5/min, algorithm: sliding_log }]
    on_store_error: deny

  - name: api
    match: { path: /api/* }
    key: header.x-api-key | ip
    limits: [{ rate: 10/s, burst: 20 }, 1000/h]
    overrides:
      - { match: { ip: 192.0.2.0/24 }, limits: [] } # the office
      - { match: { header.x-api-key: [partner-key-19, partner-key-52] }, limits: [100/s, 50000/h] }
      - { match: { path: /api/export }, cost: 10 }

  # Ropeline does not authenticate keys, so this is what stops a client that invents them.
  - name: per-address
    key: ip
    limits: [200/s]
