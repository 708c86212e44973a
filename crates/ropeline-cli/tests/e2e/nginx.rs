//! `examples/nginx`, through the real nginx.

crate::forward_auth_tests!(Nginx);
