//! What a name says of its value: `DB_PASSWORD` holds a password, and `password_file` does not.

use super::looks;

/// What a name promises.
#[derive(Clone, Copy, PartialEq)]
pub enum Promise {
    /// A person may have chosen it, so it may be short.
    Password,
    /// A machine has made it up, or a person.
    Secret,
    /// A machine has made it up.
    Token,
    /// `_PAT`: a personal access token, or just as well a pattern.
    Pat,
    /// A key to a service, which a machine has made up.
    ApiKey,
    /// A key of any sort: to a service, but just as well to a cache or a table.
    AnyKey,
    /// It may start with a scheme, such as `Basic`.
    Authorization,
}

/// Nearly every name of a secret has one of these in it.
pub const STEMS: [&str; 8] =
    ["pass", "pwd", "secret", "token", "key", "auth", "credential", "sig="];
/// The others end in one of these. They count only as spelt here, since `_pat` and "signature" are all
/// over code.
pub const ENDINGS: [&str; 7] = ["_PW", "_pw", "_PAT=", "_PAT:", "_PAT ", "_PAT\"", "-Signature="];

/// These may follow the word that matters, as in `API_KEY_PROD`.
const SUFFIXES: &str = "value data base string str hex b old new v prod production live staging \
                        dev test id";
/// Before "key", these make it a secret.
const SECRET_KEYS: &str = "api secret access private account auth signing encryption master \
                           license app application client subscription admin role service shared \
                           session hmac jwt deploy write storage functions preshared";
/// Before "key" or "token", these make it something that may be shown.
const OPEN_KEYS: &str = "public pub publishable site host cache primary foreign partition sort row \
                         object idempotency page next continuation pagination cursor sync cancel \
                         cancellation lock change resume request websocket gpg kms translation";
/// Before "pass", these make it a password.
const LOGINS: &str = "db database mysql pg postgres mongo redis smtp mail email ftp proxy auth user \
                      admin root default key";

fn is_among(word: &str, list: &str) -> bool {
    list.split(' ').any(|listed| listed == word)
}

/// The words of `snake_case`, `camelCase` and the like, in lower case and without digits.
pub fn words(name: &str) -> Vec<String> {
    let mut spaced = String::new();
    let mut is_after_lower = false;
    for c in name.chars() {
        if is_after_lower && c.is_ascii_uppercase() {
            spaced.push(' ');
        }
        spaced.push(if c.is_ascii_alphabetic() { c.to_ascii_lowercase() } else { ' ' });
        is_after_lower = c.is_ascii_lowercase();
    }
    spaced.split_whitespace().map(str::to_owned).collect()
}

/// A quick test, which passes every name whose value could be masked for its sake.
pub fn may_name_secret(name: &str) -> bool {
    let name = name.to_ascii_lowercase();
    ["cookie", "_pw", "_pat"].iter().chain(&STEMS).any(|stem| name.contains(stem))
}

impl Promise {
    /// The name's last word decides.
    pub fn of(name: &str) -> Option<Self> {
        let mut words = words(name);
        let mut last = words.pop()?;
        // Vault's `secret_id` is a password. Any other ID only names something.
        if last == "id" && words.last().is_none_or(|word| word != "secret") {
            return None;
        }
        while is_among(&last, SUFFIXES) {
            last = words.pop()?;
        }
        let previous = words.pop().unwrap_or_default();
        let ends_with = |ends: &[&str]| ends.iter().any(|end| last.ends_with(end));
        if ends_with(&["password", "passwd", "passphrase"]) {
            let is_hash = is_among(&previous, "hashed encrypted");
            return (!is_hash).then_some(Self::Password);
        }
        if let Some(stem) = last.strip_suffix("key") {
            return Self::of_key(if stem.is_empty() { &previous } else { stem });
        }
        match last.as_str() {
            // The working directory.
            "pwd" if name == "PWD" => None,
            // A compiler and a renderer have passes too.
            "pass" if !is_among(&previous, LOGINS) => Some(Self::Secret),
            "pass" | "pwd" | "sshpass" | "requirepass" | "masterauth" | "storepass" | "keypass" => {
                Some(Self::Password)
            }
            "pw" if !previous.is_empty() => Some(Self::Password),
            "pat" if !previous.is_empty() => Some(Self::Pat),
            // It makes a URL a key to what the URL names.
            "signature" if is_among(&previous, "amz goog") => Some(Self::Token),
            "auth" | "authorization" => Some(Self::Authorization),
            "credential" | "credentials" | "sig" => Some(Self::AnyKey),
            _ if ends_with(&["secret"]) => Some(Self::Secret),
            _ if ends_with(&["token"]) && !is_among(&previous, OPEN_KEYS) => Some(Self::Token),
            _ => None,
        }
    }

    fn of_key(qualifier: &str) -> Option<Self> {
        if qualifier == "secret" {
            Some(Self::Secret)
        } else if is_among(qualifier, SECRET_KEYS) || qualifier.ends_with("api") {
            Some(Self::ApiKey)
        } else if is_among(qualifier, OPEN_KEYS) {
            None
        } else {
            Some(Self::AnyKey)
        }
    }

    /// What a mask calls the value.
    pub fn kind(self) -> &'static str {
        match self {
            Self::Password => "password",
            Self::Secret => "secret",
            Self::Token | Self::Pat => "access token",
            Self::ApiKey | Self::AnyKey => "key",
            Self::Authorization => "authorization token",
        }
    }

    /// Whether the value is what the name promises. It must be text, and not a piece of code.
    pub fn is_kept_by(self, value: &str) -> bool {
        match self {
            Self::Password => looks::is_surely_password(value),
            Self::Secret => {
                let is_chosen = value.len() >= 8 && !value.contains(['-', '_', '.', '/', ':']);
                looks::is_token(value) || (is_chosen && looks::is_surely_password(value))
            }
            Self::Token | Self::ApiKey | Self::Authorization => looks::is_token(value),
            Self::Pat => !value.contains(['[', '(', '\\', '*', '|']) && looks::is_token(value),
            Self::AnyKey => {
                value.len() >= 24 && looks::has_both_cases(value) && looks::is_token(value)
            }
        }
    }
}
