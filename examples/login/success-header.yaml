# policy.yaml for an application that answers a wrong password with 200, and marks a success with `X-Login: ok`.
trusted_proxies: [10.0.0.0/8]
rules:
  - name: guesses                       # with the address in the key, a stranger cannot lock the owner out
    match: &login { method: POST, path: [/login, "/login.*"] }
    key: [lower(body.username), ip]
    limits: [{ rate: 5/15min, algorithm: sliding_log }]
    refund: &success { header.x-login: ok }
    lockout: { after: failure, for: 15min, factor: 2, max: 24h }

  - name: address                       # one address tries many accounts
    match: *login
    key: ip
    limits: [{ rate: 20/h, algorithm: sliding_log }]
    refund: *success

  - name: account                       # many addresses try one account
    match: *login
    key: lower(body.username)
    limits: [{ rate: 100/h, algorithm: sliding_log }]
    refund: *success
