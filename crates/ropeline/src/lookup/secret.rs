//! A secret in the environment.

use crate::error::PolicyError;
use crate::stated::StatedText;

/// The value of the variable that a policy names.
pub(super) fn read(variable: &StatedText) -> Result<Vec<u8>, PolicyError> {
    let name = variable.as_str();
    let value =
        Some(name).filter(|name| !name.is_empty() && !name.contains(['=', '\0'])).and_then(std::env::var_os);
    let value = value.filter(|value| !value.is_empty());
    value
        .map(|value| value.into_encoded_bytes())
        .ok_or_else(|| variable.error("this variable is empty or not set; set it to the secret"))
}
