# In a test, `ip` is already the client's address. docs/guides/login-defence.md tries `trusted_proxies` on a gateway.
- name: a lockout holds only for the address that guessed
  steps:
    - request: &stranger { method: POST, path: /login, ip: 203.0.113.9, body.username: ada }
      response: { status: 401 }
      times: 5
    - { request: *stranger, expect: { reason: lockout } }
    - { request: { <<: *stranger, ip: 192.0.2.1 }, expect: allowed }
