- name: a 200 without the header is a failed login
  steps:
    - request: &ada { method: POST, path: /login, ip: 192.0.2.1, body.username: ada }
      response: { status: 200 }
      times: 5
      expect: allowed
    - { request: *ada, expect: { reason: lockout } }

- name: a redirect with the header costs nothing
  steps:
    - { request: *ada, response: { status: 303, header.x-login: ok }, times: 50, expect: { remaining: 4 } }
