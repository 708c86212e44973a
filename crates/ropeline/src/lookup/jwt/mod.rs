//! The verifier of tokens, whose rows are their claims.
//!
//! A token that cannot be verified has no claims, even if that is only because its issuer is down. If it counted as
//! a failed lookup instead, any text that looks like a token would switch the rules off for as long as that lasted.

mod flood;
mod key;
mod key_ring;
mod key_set;
mod memory;
mod token;

use std::any::Any;
use std::fmt;
use std::panic::RefUnwindSafe;
use std::path::Path;
use std::sync::{Arc, OnceLock};

use self::key::Key;
use self::key_ring::{KeyRing, KeySource};
use self::key_set::KeySet;
use self::memory::Memory;
use self::token::{Parties, Token};
use super::cache::Id;
use super::service::Endpoint;
use super::settings::{JwtKeys, VerifierModel};
use super::status::TokenResult;
use super::{Found, LookupStatus, RowSource, secret};
use crate::clock::micros;
use crate::error::PolicyError;
use crate::stated::{Stated, StatedText};

const MAX_TOKEN_BYTES: usize = 32 << 10;

struct Verifier {
    source: KeySource,
    /// The keys that were there when the policy was read.
    first_keys: Arc<KeySet>,
    missing_secret: Option<PolicyError>,
    parties: Parties,
    leeway: u64,
    /// These two are made on first use, unless those of an older policy have been adopted.
    ring: OnceLock<Arc<KeyRing>>,
    memory: OnceLock<Arc<Memory>>,
}

// No code of a user runs while one of its locks is held.
impl RefUnwindSafe for Verifier {}

/// `folder` is where a relative file name starts.
pub(crate) fn open_jwt(
    model: &Stated<VerifierModel>,
    folder: &Path,
) -> Result<Arc<dyn RowSource>, PolicyError> {
    let (source, keys, missing_secret) = match &model.keys {
        JwtKeys::Jwks(url) if url.as_str().contains("://") => {
            (KeySource::Url(Endpoint::parse(url)?), KeySet::default(), None)
        }
        JwtKeys::Jwks(name) => {
            let file = folder.join(name.as_str());
            let keys =
                KeySet::read(&file).map_err(|why| name.error(format!("cannot read keys here: {why}")))?;
            // The file is read again later, when the working directory may be another.
            (KeySource::File(std::path::absolute(&file).unwrap_or(file)), keys, None)
        }
        JwtKeys::SecretEnv(variable) => {
            let secret = secret::read(variable);
            let key = secret.as_ref().ok().and_then(|secret| Key::from_secret(secret));
            (KeySource::Secret, KeySet::of(Vec::from_iter(key)), secret.err())
        }
    };
    let texts = |list: &[StatedText]| list.iter().map(|text| text.as_str().to_owned()).collect();
    Ok(Arc::new(Verifier {
        source,
        first_keys: Arc::new(keys),
        missing_secret,
        parties: Parties { issuers: texts(&model.issuers), audiences: texts(&model.audiences) },
        leeway: micros(model.leeway),
        ring: OnceLock::new(),
        memory: OnceLock::new(),
    }))
}

impl Verifier {
    fn ring(&self) -> &Arc<KeyRing> {
        self.ring.get_or_init(|| Arc::new(KeyRing::new(self.source.clone(), Arc::clone(&self.first_keys))))
    }

    fn memory(&self) -> &Arc<Memory> {
        self.memory.get_or_init(|| Arc::new(Memory::new()))
    }

    #[cold]
    fn find_new(&self, id: Id, text: &[u8], now: u64) -> Found {
        // Only the standard spelling is verified and remembered, so one token cannot fill the cache.
        if let Some(standard) = token::respell(text) {
            return self.find(&standard, now);
        }
        let keys = self.ring().keys();
        let fault = match self.verify(id, text, &keys, now) {
            Ok(found) => return found,
            Err(fault) => fault,
        };
        if fault == TokenResult::UnknownKey
            && let Some(pending) = self.ring().ask_for_unknown_key(keys.version, now)
        {
            return Found::Pending(pending);
        }
        self.memory().count(id, fault);
        Found::Nothing
    }

    fn verify(&self, id: Id, text: &[u8], keys: &Arc<KeySet>, now: u64) -> Result<Found, TokenResult> {
        if text.len() > MAX_TOKEN_BYTES {
            return Err(TokenResult::Malformed);
        }
        let memory = self.memory();
        if memory.is_known_forgery(id, keys) {
            return Err(TokenResult::BadSignature);
        }
        let token = Arc::new(Token::read(text, &self.parties)?);
        token.lifetime.check(now, self.leeway)?;
        keys.candidates(&token)?;
        if self.may_wait() && memory.flood.is_on(now) {
            let (memory, token, keys) = (Arc::clone(memory), Arc::clone(&token), Arc::clone(keys));
            if let Some(pending) = flood::check_aside(move || drop(memory.verify(id, &token, &keys, now))) {
                return Ok(Found::Pending(pending));
            }
        }
        memory.verify(id, &token, keys, now).map(Found::Row).ok_or(TokenResult::BadSignature)
    }
}

impl RowSource for Verifier {
    fn find(&self, token: &[u8], now: u64) -> Found {
        self.start();
        let id = Id::of(token);
        match self.memory().recall(id, self.ring(), now, self.leeway) {
            Some(claims) => claims.map_or(Found::Nothing, Found::Row),
            None => self.find_new(id, token, now),
        }
    }

    fn may_wait(&self) -> bool {
        // A secret is never fetched, and its signatures take too little time to check them aside.
        self.source != KeySource::Secret
    }

    fn adopt(&self, older: &dyn RowSource) {
        let Some(older) = (older as &dyn Any).downcast_ref::<Self>() else { return };
        // A file has just been read again, and a secret's variable may be another.
        if matches!(self.source, KeySource::Url(_)) && older.source == self.source {
            self.ring.get_or_init(|| Arc::clone(older.ring()));
        }
        // Each token is remembered with its key, and its times are checked at every use.
        if older.parties == self.parties {
            self.memory.get_or_init(|| Arc::clone(older.memory()));
        }
    }

    fn start(&self) {
        self.ring().start();
    }

    fn missing_secret(&self) -> Option<&PolicyError> {
        self.missing_secret.as_ref()
    }

    fn status(&self, _: u64) -> LookupStatus {
        LookupStatus::Tokens(self.memory().status(self.ring().status()))
    }
}

impl fmt::Debug for Verifier {
    fn fmt(&self, out: &mut fmt::Formatter<'_>) -> fmt::Result {
        out.debug_struct("Verifier").finish_non_exhaustive()
    }
}
