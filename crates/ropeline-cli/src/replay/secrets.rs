//! The library masks a key by its attribute's name. `--map` can put a secret under a harmless one.

use std::borrow::Cow;
use std::net::IpAddr;

use ropeline::Attributes;
use ropeline::unstable::{is_secret, masked};

use super::input::{InputArgs, Request};

/// How logs name what came in a header, query or cookie.
const FROM_THE_CLIENT: [&str; 5] = ["header", "http_", "query", "arg_", "cookie"];

/// The attributes with a harmless name that are taken from a field that may hold a secret.
pub struct Secrets(Vec<String>);

impl Secrets {
    pub fn new(input: &InputArgs) -> Self {
        let secret =
            input.map.iter().filter(|mapping| mapping.fields.iter().any(|field| sounds_secret(field)));
        let names = secret.map(|mapping| mapping.name.clone());
        Self(names.filter(|name| !is_secret(name) && name != "ip").collect())
    }

    /// The request as people may see it.
    pub fn hide<'a>(&'a self, request: &'a Request<'_>) -> impl Attributes {
        Hidden { secrets: self, request }
    }
}

fn sounds_secret(field: &str) -> bool {
    let field = field.to_ascii_lowercase();
    is_secret(&field) || FROM_THE_CLIENT.iter().any(|word| field.contains(word))
}

struct Hidden<'a> {
    secrets: &'a Secrets,
    request: &'a Request<'a>,
}

impl Attributes for Hidden<'_> {
    fn attribute(&self, name: &str) -> Option<Cow<'_, [u8]>> {
        let value = self.request.attribute(name).filter(|value| !value.is_empty())?;
        let hidden = self.secrets.0.iter().any(|secret| secret == name);
        Some(if hidden { masked(&String::from_utf8_lossy(&value)).into_bytes().into() } else { value })
    }

    fn ip(&self) -> Option<IpAddr> {
        self.request.ip()
    }
}
