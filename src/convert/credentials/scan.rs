//! Hands each cue in a text to the module that can tell whether a secret is there.

use std::ops::Range;
use std::sync::LazyLock;

use super::cues::{Cues, Sighting};
use super::vendors::{self, Format};
use super::{Secret, assignments, commands, headers, names, private_keys, tables, urls};

/// Looks around the place of a cue in a text, and adds the secrets that it finds.
type Finder = fn(&str, Range<usize>, &mut Vec<Secret>);

/// What a cue may be the sign of.
enum Sign {
    Vendor(&'static Format),
    Other(Finder),
}

static CUES: LazyLock<Cues<Sign>> = LazyLock::new(|| {
    let mut cues = Cues::new();
    for format in vendors::FORMATS {
        for prefix in format.prefixes() {
            cues.add(prefix, Sign::Vendor(format));
        }
    }
    for stem in names::STEMS {
        add_word(&mut cues, stem, assignments::find);
    }
    for ending in names::ENDINGS {
        cues.add(ending, Sign::Other(assignments::find));
    }
    add_word(&mut cues, "bearer", headers::find_bearer);
    add_word(&mut cues, "cookie", headers::find_cookies);
    cues.add("IDENTIFIED BY '", Sign::Other(commands::find_in_sql));
    for option in commands::CUES {
        cues.add(option, Sign::Other(commands::find));
    }
    for switch in commands::CURL_SWITCHES.chars() {
        cues.add(&format!(" -{switch}"), Sign::Other(commands::find_after_switches));
    }
    for reader in commands::READERS {
        cues.add(reader, Sign::Other(commands::find_piped));
    }
    for start in commands::ORACLE_CUES {
        cues.add(start, Sign::Other(commands::find_oracle_login));
    }
    for port in tables::PGPASS_PORTS {
        cues.add(port, Sign::Other(tables::find_in_pgpass));
    }
    cues.add("://", Sign::Other(urls::find));
    cues.add("@tcp(", Sign::Other(urls::find_in_data_source));
    cues.add("PRIVATE KEY", Sign::Other(private_keys::find));
    cues.add("Private-Lines: ", Sign::Other(private_keys::find_putty));
    cues.add("LS0tLS1CRUdJT", Sign::Other(private_keys::find_encoded));
    cues
});

/// Adds it as `word`, `Word` and `WORD`.
fn add_word(cues: &mut Cues<Sign>, word: &str, finder: Finder) {
    let upper = word.to_ascii_uppercase();
    let capitalised = format!("{}{}", &upper[..1], &word[1..]);
    for spelling in [word, &capitalised, &upper] {
        cues.add(spelling, Sign::Other(finder));
    }
}

/// The secrets may overlap. Those with a vendor's prefix come first, since their kind says more.
pub fn secrets_in(text: &str) -> Vec<Secret> {
    let mut by_vendor = Vec::new();
    let mut others = Vec::new();
    let mut from = 0;
    while let Some(Sighting { place, meaning }) = CUES.next(text, from) {
        from = place.start + 1;
        if is_inside_last(&by_vendor, &place) || is_inside_last(&others, &place) {
            continue;
        }
        match meaning {
            Sign::Vendor(format) => format.find(text, place, &mut by_vendor),
            Sign::Other(find) => find(text, place, &mut others),
        }
    }
    by_vendor.append(&mut others);
    by_vendor
}

/// Looking again from each cue inside a long secret would take quadratic time.
fn is_inside_last(found: &[Secret], cue: &Range<usize>) -> bool {
    found.last().is_some_and(|last| last.place.start < cue.start && cue.end <= last.place.end)
}
