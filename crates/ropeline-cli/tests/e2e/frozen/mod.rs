//! What earlier servers read and wrote, where only the binary can open it. The fixtures are never edited.

mod fleet_1;
mod openapi_1;
mod policy_2;
