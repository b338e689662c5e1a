//! The attributes and character sets with which text is written.

pub(super) const PLAIN_CHARSET: &str = "\x1b(B\x0f";

#[derive(Default, Clone)]
pub struct Pen {
    /// The attributes in force, oldest first.
    attributes: Vec<Attribute>,
    /// The character set that is designated as G0, unless that is ASCII.
    g0: Option<u8>,
    /// The character set that is designated as G1, unless that is ASCII.
    g1: Option<u8>,
    /// G1 is in use.
    pub is_shifted: bool,
}

/// One attribute of an SGR sequence, such as `38;5;1`, whose code is 38.
#[derive(Clone)]
struct Attribute {
    code: u16,
    params: String,
}

impl Pen {
    pub fn apply(&mut self, params: &str) {
        let mut params = params.split(';');
        while let Some(param) = params.next() {
            let code = param.split(':').next().and_then(|code| code.parse().ok()).unwrap_or(0);
            let code = if param == "4:0" { 24 } else { code };
            let mut text = param.to_owned();
            if matches!(param, "38" | "48" | "58") {
                let space = params.next().unwrap_or_default();
                let numbers = params.by_ref().take(if space == "2" { 3 } else { 1 });
                text.extend([space].into_iter().chain(numbers).flat_map(|part| [";", part]));
            }
            match ended_by(code) {
                None if code == 0 => self.attributes.clear(),
                None => {}
                Some(end) => {
                    // Bold and dim end together, but neither replaces the other.
                    let adds_to = |old| matches!((old, code), (1, 2) | (2, 1));
                    self.attributes
                        .retain(|old| ended_by(old.code) != Some(end) || adds_to(old.code));
                    if end != code {
                        self.attributes.push(Attribute { code, params: text });
                    }
                }
            }
        }
    }

    pub(super) fn designate(&mut self, is_g1: bool, charset: u8) {
        let slot = if is_g1 { &mut self.g1 } else { &mut self.g0 };
        *slot = (charset != b'B').then_some(charset);
    }

    pub fn has_attributes(&self) -> bool {
        !self.attributes.is_empty()
    }

    pub(super) fn has_plain_charset(&self) -> bool {
        self.g0.is_none() && self.g1.is_none() && !self.is_shifted
    }

    /// The output that replaces the pen `from` with this one.
    pub(super) fn replacing(&self, from: &Self) -> String {
        let mut text = String::from("\x1b[m");
        text.extend(self.attributes.iter().flat_map(|it| ["\x1b[", &it.params, "m"]));
        if !(self.has_plain_charset() && from.has_plain_charset()) {
            let g0 = char::from(self.g0.unwrap_or(b'B'));
            let g1 = char::from(self.g1.unwrap_or(b'B'));
            text += &format!("\x1b({g0}\x1b){g1}{}", if self.is_shifted { '\x0e' } else { '\x0f' });
        }
        text
    }
}

/// The code that ends the attribute which `code` sets or ends.
fn ended_by(code: u16) -> Option<u16> {
    Some(match code {
        1 | 2 | 22 => 22,
        3 | 23 => 23,
        4 | 21 | 24 => 24,
        5 | 6 | 25 => 25,
        7 | 27 => 27,
        8 | 28 => 28,
        9 | 29 => 29,
        30..=39 | 90..=97 => 39,
        40..=49 | 100..=107 => 49,
        53 | 55 => 55,
        58 | 59 => 59,
        _ => return None,
    })
}
