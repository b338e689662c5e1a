//! Finds the tokens that their vendors mark with a prefix.
//!
//! The prefixes and lengths are mostly those that gitleaks' rules record. Only a least length is
//! asked for, since vendors lengthen their tokens without notice.

use std::ops::Range;

use super::text::{self, after, before, leading, trailing};
use super::{Secret, looks};

/// A longer token is judged by this much of its start.
const JUDGED_LENGTH: usize = 200;

pub struct Format {
    pub kind: &'static str,
    /// With spaces between them.
    prefixes: &'static str,
    /// What may follow the prefix besides letters and digits.
    signs: &'static str,
    /// The least length after the prefix.
    length: usize,
}

const fn format(
    kind: &'static str,
    prefixes: &'static str,
    signs: &'static str,
    length: usize,
) -> Format {
    Format { kind, prefixes, signs, length }
}

const API_KEY: &str = "API key";
const TOKEN: &str = "access token";
const AWS: &str = "AWS key";
const AZURE: &str = "Azure key";
const JWT: &str = "JSON web token";
const WEBHOOK: &str = "webhook";

const PLAIN: &str = "";
const URL_SAFE: &str = "_-";
const DOTTED: &str = "_-.";
const BASE64: &str = "+/=";

pub const FORMATS: &[Format] = &[
    // Anthropic, OpenAI, OpenRouter, Langfuse, and the many who have copied OpenAI's first form.
    format(API_KEY, "sk-ant- sk-proj- sk-svcacct- sk-admin- sk-or- sk-None- sk-lf-", URL_SAFE, 20),
    format(API_KEY, "sk-", URL_SAFE, 20),
    // xAI, Groq, Perplexity, Cerebras, Replicate, Fireworks and Tavily.
    format(API_KEY, "xai- gsk_ pplx- csk- r8_ fw_ tvly- tvly-dev- tvly-prod-", PLAIN, 24),
    // NVIDIA, LangSmith, Pinecone and Together.
    format(API_KEY, "nvapi- lsv2_ pcsk_ tgp_v1_", URL_SAFE, 32),
    format("GitHub token", "ghp_ gho_ ghu_ ghr_", PLAIN, 30),
    // An installation's token may be the number of its app and a JSON web token.
    format("GitHub token", "ghs_", DOTTED, 30),
    format("GitHub token", "github_pat_", "_", 30),
    format("GitLab token", "glpat- gldt- glrt- glptt- glcbt- glft- glffct- glimt-", DOTTED, 20),
    format("GitLab token", "glagent- gloas- glsoat- GR1348941", DOTTED, 20),
    format(AWS, "AKIA ASIA ABIA ACCA", PLAIN, 16),
    // Bedrock's keys, and session tokens.
    format(AWS, "ABSK bedrock-api-key- IQoJb3JpZ2lu FwoGZXIvYXdz FQoGZXIvYXdz", BASE64, 40),
    format("Google key", "AIza", URL_SAFE, 35),
    format("Google key", "GOCSPX-", URL_SAFE, 28),
    format("Google key", "ya29. AQ. 1//0", DOTTED, 36),
    // The secret of an application has this after its first four characters.
    format(AZURE, "7Q~ 8Q~", "_-.~", 30),
    format("Slack token", "xoxb- xoxp- xoxa- xoxr- xoxs- xoxc- xoxe- xoxe. xapp-", DOTTED, 18),
    format(WEBHOOK, "hooks.slack.com/services/ hooks.slack.com/workflows/", "/", 36),
    format(WEBHOOK, "hooks.slack.com/triggers/ webhook.office.com/webhookb2/", "/@_-", 36),
    format(WEBHOOK, "discord.com/api/webhooks/ discordapp.com/api/webhooks/", "/_-", 60),
    // A Telegram bot's token has this after the bot's number.
    format(TOKEN, ":AA", URL_SAFE, 32),
    format("Stripe key", "sk_live_ sk_test_ sk_prod_ rk_live_ rk_test_ rk_prod_", PLAIN, 20),
    format("Stripe key", "whsec_", BASE64, 20),
    format(JWT, "eyJ", DOTTED, 30),
    // Registries: npm, Hugging Face, RubyGems, Clojars, Artifactory, PyPI and Docker.
    format(TOKEN, "npm_ hf_ api_org_ rubygems_ CLOJARS_ AKCp cmVmdGtu", PLAIN, 30),
    format(TOKEN, "pypi-Ag dckr_pat_ dckr_oat_", URL_SAFE, 24),
    // Hosting: DigitalOcean, Databricks, Pulumi, Netlify, Vercel, Render and Supabase.
    format(TOKEN, "dop_v1_ doo_v1_ dor_v1_ dapi pul- nfp_ vcp_ vck_ rnd_ sbp_", PLAIN, 28),
    // Supabase, Heroku, Fly.io, Tailscale, OpenShift and PlanetScale.
    format(TOKEN, "sb_secret_ HRKU- fo1_ tskey- sha256~", URL_SAFE, 28),
    format(TOKEN, "pscale_tkn_ pscale_pw_ pscale_oauth_", DOTTED, 32),
    // Fly.io, Grafana, Sentry, 1Password and Atlassian.
    format(TOKEN, "fm1a_ fm1r_ fm2_ glc_ sntrys_ ops_eyJ ATATT3 ATCTT3", "+/=_-", 32),
    // Vault, Terraform, Doppler, SendGrid and Dynatrace.
    format(TOKEN, "hvs. hvb. hvr. .atlasv1. dp.pt. dp.st. dp.sa. dp.ct.", DOTTED, 24),
    format(TOKEN, "SG. dt0c01.", DOTTED, 60),
    // Shopify, Linear, Notion, Sentry, Sonar, Prefect and New Relic.
    format(TOKEN, "shpat_ shpca_ shppa_ shpss_ lin_api_ ntn_ sntryu_", PLAIN, 32),
    format(TOKEN, "squ_ sqp_ sqa_ pnu_ NRAK-", PLAIN, 27),
    // Grafana, Postman, Sourcegraph, Brevo, Square, Figma, CircleCI, Buildkite and HubSpot.
    format(TOKEN, "glsa_ PMAK- sgp_ xkeysib- figd_ CCIPAT_ bkua_ pat-na1- pat-eu1-", URL_SAFE, 36),
    format(TOKEN, "sq0atp- sq0csp-", URL_SAFE, 22),
    format("private key", "AGE-SECRET-KEY-1", PLAIN, 58),
];

impl Format {
    pub fn prefixes(&self) -> impl Iterator<Item = &'static str> {
        self.prefixes.split(' ')
    }

    /// `prefix` is where the text has one of this format's.
    pub fn find(&self, text: &str, prefix: Range<usize>, found: &mut Vec<Secret>) {
        let Some(start) = self.start(text, &prefix) else { return };
        let is_in_body = |c: char| c.is_ascii_alphanumeric() || self.signs.contains(c);
        let judged = leading(after(text, prefix.end, JUDGED_LENGTH), is_in_body);
        if judged.len() < self.length || !is_genuine(&text[prefix.clone()], judged) {
            return;
        }
        let body = leading(&text[prefix.end..], is_in_body).trim_end_matches('.');
        let end = prefix.end + body.len();
        found.push(Secret { kind: self.kind, place: start..end });
        if self.kind == AWS {
            found.extend(aws_secret_after(text, end));
        }
    }

    /// Where the secret starts, unless the prefix is only a part of some other word.
    fn start(&self, text: &str, prefix: &Range<usize>) -> Option<usize> {
        let head = |length| trailing(before(text, prefix.start, length), char::is_alphanumeric);
        match &text[prefix.clone()] {
            _ if self.kind == WEBHOOK => Some(prefix.end),
            _ if self.kind == AZURE => {
                let is_in_head = |c: char| c.is_ascii_alphanumeric() || self.signs.contains(c);
                let head = trailing(before(text, prefix.start, 3), is_in_head);
                (head.len() == 3).then(|| prefix.start - head.len())
            }
            ".atlasv1." => Some(prefix.start - head(14).len()),
            ":AA" => {
                let number = trailing(head(12), |c| c.is_ascii_digit());
                (number.len() >= 8).then(|| prefix.start - number.len())
            }
            _ if is_inside_data(text, prefix) => None,
            _ => text::is_word_start(text, prefix.start).then_some(prefix.start),
        }
    }
}

/// In enough base64 every short prefix turns up by chance, also after one of its signs.
fn is_inside_data(text: &str, prefix: &Range<usize>) -> bool {
    let is_sign = |c| matches!(c, '+' | '/' | '_' | '-');
    let data =
        trailing(before(text, prefix.start, 24), |c| c.is_ascii_alphanumeric() || is_sign(c));
    let least_evidence = if prefix.len() <= 3 { 3 } else { 24 };
    data.len() >= least_evidence
        && data.ends_with(is_sign)
        && looks::has_both_cases(data)
        && !looks::is_words(data)
}

/// Whether what follows the prefix is a token's body, and no placeholder, name or stretch of data.
fn is_genuine(prefix: &str, body: &str) -> bool {
    match prefix {
        "AKIA" | "ASIA" | "ABIA" | "ACCA" => {
            let is_id = body.len() == 16 && !body.contains(|c: char| c.is_ascii_lowercase());
            is_id && (looks::has_digit(body) || prefix == "AKIA") && !looks::is_filler(body)
        }
        "eyJ" => is_web_token(body),
        // Names in CSS start so, and may end in a hash or an ID.
        "sk-" => {
            let is_key = looks::longest_run(body) >= 32 || looks::has_both_cases(body);
            is_key && looks::is_random(body)
        }
        _ => looks::may_be_random(body),
    }
}

/// Any JSON in base64 starts with `eyJ`. A token is two such parts and a signature, with dots
/// between them, and its first part names an algorithm.
fn is_web_token(body: &str) -> bool {
    let names_algorithm = body.starts_with("hbGciOi") || body.starts_with("0eXAiOiJKV1Qi");
    match body.split_once('.') {
        Some((_, rest)) if rest.contains("...") => false,
        Some((_, rest)) => rest.starts_with("eyJ") || (names_algorithm && rest.contains('.')),
        None => names_algorithm && body.len() == JUDGED_LENGTH,
    }
}

/// A secret access key has no prefix, but is often the next thing after its ID.
fn aws_secret_after(text: &str, id_end: usize) -> Option<Secret> {
    let following = after(text, id_end, 64);
    let rest = following.trim_start_matches(|c: char| c.is_ascii() && !text::is_base64(c));
    let secret = leading(rest, text::is_base64);
    let start = id_end + following.len() - rest.len();
    let is_secret = secret.len() == 40 && looks::has_both_cases(secret) && looks::is_random(secret);
    is_secret.then(|| Secret { kind: AWS, place: start..start + secret.len() })
}
