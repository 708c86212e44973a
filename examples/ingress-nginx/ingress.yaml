# ingress-nginx asks the Service `ropeline` on 8081, then forwards to the Service `app`. See docs/guides/proxies.md.

apiVersion: v1
kind: ConfigMap
metadata:
  name: ropeline-headers
  namespace: default
data:
  Ropeline-Token: change-me
---
apiVersion: networking.k8s.io/v1
kind: Ingress
metadata:
  name: app
  namespace: default
  annotations:
    # `$host` is the name by which nginx chose this Ingress. A client can make its Host header say another.
    nginx.ingress.kubernetes.io/auth-url: http://ropeline.default.svc.cluster.local:8081/v1/auth-ingress-nginx/$host
    nginx.ingress.kubernetes.io/auth-proxy-set-headers: default/ropeline-headers

    # The limits hold without the two snippets, but a refusal is then a bare 403. The controller must allow snippets.
    nginx.ingress.kubernetes.io/configuration-snippet: |
      auth_request_set $rl_status      $upstream_http_x_ratelimit_status;
      auth_request_set $rl_retry_after $upstream_http_retry_after;
      auth_request_set $rl_limit       $upstream_http_x_ratelimit_limit;
      auth_request_set $rl_remaining   $upstream_http_x_ratelimit_remaining;
      auth_request_set $rl_reset       $upstream_http_x_ratelimit_reset;
      auth_request_set $rl_ietf        $upstream_http_ratelimit;
      auth_request_set $rl_ietf_policy $upstream_http_ratelimit_policy;
      auth_request_set $rl_origin      $upstream_http_access_control_allow_origin;
      auth_request_set $rl_credentials $upstream_http_access_control_allow_credentials;
      auth_request_set $rl_expose      $upstream_http_access_control_expose_headers;
      error_page 403 = @ropeline_refused;
    nginx.ingress.kubernetes.io/server-snippet: |
      location @ropeline_refused {
        types {}
        default_type application/json;
        add_header Retry-After                      $rl_retry_after always;
        add_header X-RateLimit-Limit                $rl_limit       always;
        add_header X-RateLimit-Remaining            $rl_remaining   always;
        add_header X-RateLimit-Reset                $rl_reset       always;
        add_header RateLimit                        $rl_ietf        always;
        add_header RateLimit-Policy                 $rl_ietf_policy always;
        add_header Access-Control-Allow-Origin      $rl_origin      always;
        add_header Access-Control-Allow-Credentials $rl_credentials always;
        add_header Access-Control-Expose-Headers    $rl_expose      always;
        if ($rl_status = 429) { return 429 '{"error":"rate_limit_exceeded","message":"Too many requests."}'; }
        if ($rl_status = 503) { return 503 '{"error":"rate_limiter_unavailable","message":"Try again later."}'; }
        if ($rl_status = 400) { return 400 '{"error":"ambiguous_request","message":"The request is ambiguous."}'; }
        return 403;
      }
spec:
  ingressClassName: nginx
  rules:
    - host: shop.example.com
      http:
        paths:
          - path: /
            pathType: Prefix
            backend:
              service: { name: app, port: { number: 80 } }
