//! Signing and verifying with minisign.

use crate::error::{error, fail};
use crate::{Result, text};
use base64::prelude::{BASE64_STANDARD, Engine};
use fs_err::File;
use minisign::{SecretKey, SecretKeyBox, SignatureBox};
use std::io::{self, Seek};
use std::path::Path;

/// The lines that minisign wrote, without the blank ones and indents that copying adds.
fn tidy(text: &str) -> String {
    text.lines().map(str::trim_start).filter(|line| !line.is_empty()).flat_map(|line| [line, "\n"]).collect()
}

/// A minisign public key.
#[derive(Clone, Debug)]
pub struct PublicKey(minisign::PublicKey);

impl PublicKey {
    /// Takes the key in base64, or the path of a `.pub` file.
    pub fn new(key_or_path: &str) -> Result<Self> {
        let path = Path::new(key_or_path);
        let text = if path.exists() { text::read(path)? } else { key_or_path.to_owned() };
        minisign::PublicKey::from_base64(tidy(&text).lines().last().unwrap_or_default().trim())
            .map(Self)
            .map_err(|_| error!(Signature, "{key_or_path} is neither a minisign public key nor a file that holds one"))
    }

    pub(crate) fn base64(&self) -> String {
        self.0.to_base64()
    }

    pub(crate) fn verify(&self, mut file: &File, signature: &str) -> Result<()> {
        let signature = SignatureBox::from_string(&tidy(signature))
            .map_err(|cause| error!(Signature, "not a minisign signature: {cause}"))?;
        // A legacy signature would need the whole archive in memory.
        if !signature.is_prehashed() {
            fail!(Signature, "the signature is in minisign's legacy form; sign again without -l");
        }
        file.rewind().map_err(|cause| error!(Io, "cannot read the archive: {cause}"))?;
        minisign::verify(&self.0, &signature, file, true, false, false)
            .map_err(|cause| error!(Signature, "the archive was not signed with this key: {cause}"))
    }
}

/// `minisign -G -W` writes no checksum, which the crate takes for damage. Such a key is checked by signing with it.
fn unchecked_key(text: &str) -> Option<SecretKey> {
    let bytes = BASE64_STANDARD.decode(text.lines().nth(1)?.trim()).ok().filter(|bytes| bytes.ends_with(&[0; 32]))?;
    let key = SecretKey::from_bytes(&bytes).ok().filter(|key| !key.is_encrypted())?;
    let signature = minisign::sign(None, &key, io::empty(), None, None).ok()?;
    let public = minisign::PublicKey::from_secret_key(&key).ok()?;
    minisign::verify(&public, &signature, io::empty(), true, false, false).ok().map(|()| key)
}

/// A minisign secret key, unlocked.
pub(crate) struct Signer(SecretKey);

impl Signer {
    pub fn open(path: &Path, password: Option<&str>) -> Result<Self> {
        let text = tidy(&text::read(path)?);
        let key = || SecretKeyBox::from(text.clone());
        if let Some(key) = unchecked_key(&text) {
            return Ok(Self(key));
        }
        SecretKey::from_unencrypted_box(key())
            .or_else(|_| SecretKey::from_box(key(), Some(password.unwrap_or_default().to_owned())))
            .map(Self)
            .map_err(|cause| error!(Signature, "cannot unlock the minisign secret key {}: {cause}", path.display()))
    }

    /// The text of the file's `.minisig`.
    pub fn sign(&self, path: &Path) -> Result<String> {
        let comment = format!("file:{}\thashed", path.file_name().unwrap_or_default().display());
        minisign::sign(None, &self.0, File::open(path)?, Some(&comment), None)
            .map(SignatureBox::into_string)
            .map_err(|cause| error!(Signature, "cannot sign {}: {cause}", path.display()))
    }
}
