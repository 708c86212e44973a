# The policy for per-address.yaml.
rules:
  - name: login
    match: { method: POST, path: /login }
    key: ip
    limits: [{ rate: 5/min, algorithm: sliding_log }]
    on_store_error: deny

  - name: per-address
    key: ip
    limits: [600/min]
