//! Who is calling, and what they may do. Every decision is made in `policy`.

mod authenticate;
mod caller;
mod credential;
mod keyring;
mod policy;

pub use self::{
    authenticate::authenticate,
    caller::Caller,
    credential::Credential,
    keyring::{Keyring, Revocation, hash, new_secret},
    policy::Requirement,
};
