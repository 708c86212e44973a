//! What the API and the admin listener share: who may call, how a call is read, and how one fails.

pub mod attributes;
pub mod body;
pub mod origin;
pub mod problem;
pub mod token;

use std::borrow::Cow;

use serde::Deserialize;

/// A string that borrows from the body unless it holds an escape. A bare `Cow` always copies.
#[derive(Deserialize)]
#[serde(transparent)]
pub struct Text<'a>(#[serde(borrow)] pub Cow<'a, str>);
