# The one field of the second release that the library's policy-2.yaml cannot have. It is never edited.
jwt: { secret_env: SHOP_JWT_SECRET, issuer: ["https://id.test"], audience: api }
rules:
  - { name: user, match: { jwt.sub: ada }, key: jwt.sub, limits: [100/d] }
