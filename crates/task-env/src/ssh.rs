//! A job's key pair, in OpenSSH's formats. Every replica derives the same one.

use ssh_key::{LineEnding, PrivateKey, private::Ed25519Keypair};

fn pair(secret: &[u8; 32]) -> PrivateKey {
    Ed25519Keypair::from_seed(secret).into()
}

/// A whole file, with its last newline.
pub fn private_key(secret: &[u8; 32]) -> Option<String> {
    pair(secret).to_openssh(LineEnding::LF).ok().map(|text| text.to_string())
}

/// One line, without a newline.
pub fn public_key(secret: &[u8; 32]) -> Option<String> {
    pair(secret).public_key().to_openssh().ok()
}
