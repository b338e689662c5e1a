//! Errors in the forms in which harnesses keep them. A row is one text, as pi stores it.

use serde_json::json;

use super::*;

const AT: &str = "2026-12-25T15:00:00Z";

fn read(message: &str) -> Failure {
    ProviderError::new(message).read(AT.parse().ok())
}

#[track_caller]
fn assert_all(cause: Cause, messages: &[&str]) {
    let found = messages.iter().map(|message| (read(message).cause, message));
    let wrong: Vec<_> = found.filter(|(found, _)| *found != cause).collect();
    assert!(wrong.is_empty(), "not {cause:?}: {wrong:#?}");
}

#[test]
fn a_status_is_found_wherever_it_stands() {
    for form in [
        r#"NNN {"type":"error","error":{"message":"no"}}"#,
        r#"NNN: {"message":"no"}"#,
        "NNN status code (no body)",
        r#"OpenAI API error (NNN): {"message":"no"}"#,
        "Azure OpenAI API error (NNN): no",
        r#"Mistral API error (NNN): {"code":"3505"}"#,
        "github-copilot API error (NNN): no",
        "Unknown: NNN: <html>no</html>",
        "Error Code NNN: no",
        "API Error: NNN no",
        "API Error: Request rejected (NNN) · no",
        "unexpected status NNN, url: http://127.0.0.1:8400",
        "Provider request failed with HTTP NNN",
        "retried 5 times (total retry wait time: 5.00 seconds) Last error: NNN no",
        "Server requested 90s retry delay (max: 60s). NNN no",
        r#"{"error":{"code":NNN,"message":"no"}}"#,
        r#"[{"error":{"code":NNN,"message":"no"}}]"#,
        r#"{"error":{"message":"{\n \"error\": {\"code\": NNN}}"}}"#,
        r#"400: {"message":"Provider said no","metadata":{"raw":"{\"status_code\":NNN}"}}"#,
        r#"upstream: {\"error\":{\"code\":NNN,\"message\":\"no"#,
        "gateway - {'error': {'message': 'no', 'code': 'NNN'}}",
    ] {
        for (status, cause) in [
            ("400", Cause::Request),
            ("401", Cause::Blocked),
            ("402", Cause::UsageLimit),
            ("413", Cause::TooLong),
            ("429", Cause::UsageLimit),
            ("529", Cause::Outage),
        ] {
            // Any error that names its own end is a limit.
            if cause != Cause::Request || !form.contains("requested") {
                assert_all(cause, &[&form.replace("NNN", status)]);
            }
        }
    }
}

#[test]
fn a_limit_is_one_with_any_status_or_none() {
    assert_all(
        Cause::UsageLimit,
        &[
            r#"400 {"error":{"type":"invalid_request_error","message":"You're out of extra usage."}}"#,
            "400 Third-party apps now draw from your extra usage, not your plan limits.",
            "400 Your credit balance is too low to access the Anthropic API.",
            "400 You have reached your specified API usage limits.",
            r#"400: {"code":"billing_hard_limit_reached"}"#,
            r#"400: {"type":"budget_exceeded","message":"Budget has been exceeded!"}"#,
            r#"400: {"code":"Arrearage","message":"Access denied"}"#,
            r#"401: {"type":"CreditsError","message":"No payment method."}"#,
            r#"403: {"message":"Key limit exceeded (monthly limit)."}"#,
            "403 Your team has either used all available credits or reached its spending limit.",
            "403 You've reached your usage limit for this billing cycle.",
            "400 Come back later: access is restored in 2 hours.",
            "You have hit your ChatGPT usage limit (plus plan). Try again in ~3333 min.",
            "Codex error: The usage limit has been reached",
            "subscription_sharing_usage_limit_exceeded: no",
            "insufficient_quota: You exceeded your current quota",
            "Insufficient credits. Add more using https://openrouter.ai/settings/credits",
            "Insufficient Balance",
            "You have no quota",
            "You've reached your monthly Google AI Ultra allowance in third-party apps.",
            "Free usage exceeded: FreeUsageLimitError",
            "rate_limit_exceeded: slow",
            r#"{"type":"error","error":{"type":"rate_limit_error","message":"no"}}"#,
            r#"{"error":{"status":"RESOURCE_EXHAUSTED"}}"#,
            "Throttling error: Too many tokens per day, please wait before trying again.",
            "ServiceQuotaExceededException: no",
            "429 Too many tokens in the context window of one minute",
            r#"429: {"code":"1308","message":"已达到 5 小时的使用上限。"}"#,
        ],
    );
}

#[test]
fn a_refused_account_is_blocked_with_any_status_or_none() {
    assert_all(
        Cause::Blocked,
        &[
            r#"{"error":{"code":400,"message":"API key not valid.","status":"INVALID_ARGUMENT"}}"#,
            r#"{"error":{"code":400,"message":"User location is not supported for the API use."}}"#,
            "400 Incorrect API key provided: xa***.",
            "400 This organization has been disabled.",
            "403 Your account was suspended for violating our usage policy.",
            "No API key for provider: anthropic",
            "No credentials for provider: google",
            "Provided authentication token is expired. Please try signing in again.",
            "OAuth refresh failed: invalid_grant",
            "AccessDeniedException: You don't have access to the model.",
            "ExpiredTokenException: The security token included in the request is expired",
            "UnrecognizedClientException: The security token included in the request is invalid.",
        ],
    );
}

#[test]
fn a_history_that_does_not_fit_is_too_long_and_gives_the_window() {
    let rows = [
        ("400 prompt is too long: 213462 tokens > 200000 maximum", Some(200_000)),
        ("400 input length and `max_tokens` exceed context limit: 19 + 32 > 200000", Some(200_000)),
        (r#"{"error":{"type":"request_too_large","message":"Too much"}}"#, None),
        ("context_length_exceeded: Your input exceeds the context window of this model.", None),
        ("400 This model's maximum context length is 8192 tokens. You asked for 9000", Some(8192)),
        ("400 It exceeds the model's maximum context length of 131,072 tokens", Some(131_072)),
        ("Input length (265330) exceeds model's maximum context length (262144).", Some(262_144)),
        ("500 litellm.ContextWindowExceededError: no", None),
        (
            "The input token count (1196265) exceeds the maximum number of tokens allowed (1048575)",
            Some(1_048_575),
        ),
        ("This model's maximum prompt length is 131072 but the request has 537812", Some(131_072)),
        ("400 Please reduce the length of the messages or completion", None),
        ("Input length 9000 exceeds the maximum allowed input length of 8000 tokens.", Some(8000)),
        (
            "The input (9000 tokens) is longer than the model's context length (8000 tokens)",
            Some(8000),
        ),
        (
            "400 request (40312 tokens) exceeds the available context size (32768 tokens)",
            Some(32_768),
        ),
        (
            r#"400: {"type":"exceed_context_size_error","n_prompt_tokens":9000,"n_ctx":8192}"#,
            Some(8192),
        ),
        ("500 Context size has been exceeded.", None),
        ("tokens to keep from the initial prompt is greater than the context length", None),
        ("400 prompt token count of 140000 exceeds the limit of 128000", Some(128_000)),
        ("400 Input tokens exceed the configured limit of 272000 tokens.", Some(272_000)),
        (r#"400: {"code":"model_max_prompt_tokens_exceeded"}"#, None),
        ("invalid params, context window exceeds limit (2013)", None),
        ("Your request exceeded model token limit: 262144 (requested: 300000)", Some(262_144)),
        ("Prompt has 9000 tokens, but the configured context size is 8000 tokens", Some(8000)),
        ("400: [invalid_request_error] decoded body exceeds 50331648 bytes", None),
        (
            "Prompt contains 40000 tokens, too large for model with 32768 maximum context length",
            Some(32_768),
        ),
        (r#"400: {"code":"1261","message":"Prompt exceeds max length"}"#, None),
        ("400 Range of input length should be [1, 129024]", Some(129_024)),
        ("prompt too long; exceeded max context length by 5000 tokens", None),
        ("422 `inputs` tokens + `max_new_tokens` must be <= 4096. Given: 5000", Some(4096)),
        ("Validation error: Input is too long for requested model.", None),
        ("Provider finish_reason: model_context_window_exceeded", None),
        ("<html><title>413 Request Entity Too Large</title></html>", None),
        (
            "429 Request too large for gpt-4o on tokens per min (TPM): Limit 30000, Requested 45000",
            None,
        ),
        ("The provider rejected the prompt as too long, but recovery could not reduce it.", None),
    ];
    assert_all(Cause::TooLong, &rows.map(|(message, _)| message));
    for (message, window) in rows {
        assert_eq!(read(message).window, window, "{message}");
    }
}

#[test]
fn a_refusal_by_policy_is_told_from_other_refusals() {
    assert_all(
        Cause::Policy,
        &[
            "400 Output blocked by content filtering policy",
            "The model refused to complete the request",
            r#"OpenAI API error (400): {"message":"Invalid prompt","code":"invalid_prompt"}"#,
            "Codex error: This content was flagged for possible cybersecurity risk.",
            "cyber_policy: no",
            "400 Your request was rejected as a result of our safety system.",
            "Response incomplete: content_filter",
            "Provider finish_reason: content_filter",
            r#"400: {"message":"no","innererror":{"code":"ResponsibleAIPolicyViolation"}}"#,
            "400 The prompt triggered Azure OpenAI's content management policy.",
            r#"403: {"message":"This model requires moderation. Your input was flagged"}"#,
            "Provider stopped with: SAFETY",
            "Provider stopped with: IMAGE_SAFETY",
            "Provider stopped with: RECITATION",
            "Provider stopped with: sensitive",
            "Provider stopped with: guardrail_intervened",
            "Provider finish_reason: error (native_finish_reason: SAFETY)",
            "Google prompt blocked: PROHIBITED_CONTENT",
            r#"400: {"code":"data_inspection_failed"}"#,
            "400 Content Exists Risk",
        ],
    );
}

#[test]
fn words_of_another_cause_do_not_turn_a_refused_request() {
    assert_all(
        Cause::Request,
        &[
            "400 rate_limit is no field",
            "400 Unknown parameter: 'safety_identifier'.",
            "400 Invalid 'input[3].call_id': string too long.",
            "400 messages.429.content.0: image exceeds 5 MB maximum",
            "400 max_tokens: 500 > 400, which is the maximum allowed number of output tokens",
            "400 `max_tokens` must be greater than `thinking.budget_tokens`",
            "400 No tool output found for function call. See https://example.com/usage-limits",
            "404 No endpoints found matching your data policy",
            r#"422: {"detail":[{"msg":"Extra field","input":{"message":"my usage limit"}}]}"#,
            r#"{"detail":"The 'm' model is not supported when using Codex."}"#,
            "The encrypted content gAAA could not be verified.",
            "Validation error: The toolConfig field must be defined",
        ],
    );
}

#[test]
fn an_error_with_no_sign_of_a_refusal_is_an_outage() {
    assert_all(
        Cause::Outage,
        &[
            "Connection error.: connect ECONNREFUSED 127.0.0.1:443",
            "Anthropic stream ended before message_stop",
            r#"{"type":"error","error":{"type":"api_error","message":"Unable to do it right now."}}"#,
            r#"{"type":"error","error":{"type":"overloaded_error","message":"Overloaded"}}"#,
            "Model stream error: no",
            "Service unavailable: no",
            "Provider returned an empty response",
            "other side closed",
            "498 status code (no body)",
            "words that no provider has used yet",
            "",
        ],
    );
}

#[test]
fn the_reset_is_found_in_words_bodies_and_headers() {
    const IN_AN_HOUR: &str = "2026-12-25T16:00:00Z";
    for (message, headers, expected) in [
        ("429 no", json!({ "retry-after": "3600" }), Some(IN_AN_HOUR)),
        ("503 no", json!({ "retry-after": "3600" }), Some(IN_AN_HOUR)),
        (r#"429: {"resets_at":1798214400}"#, json!({ "retry-after": "30" }), Some(IN_AN_HOUR)),
        (r#"429: {"resets_in_seconds":3600,"message":"cut o"#, json!({}), Some(IN_AN_HOUR)),
        (
            r#"{"error":{"code":429,"details":[{"retryDelay":"3600s"}]}}"#,
            json!({}),
            Some(IN_AN_HOUR),
        ),
        (
            r#"429: {"metadata":{"headers":{"X-RateLimit-Reset":"1798214400000"}}}"#,
            json!({}),
            Some(IN_AN_HOUR),
        ),
        ("429 Try again in 1h", json!({ "x-ratelimit-reset-requests": "20h" }), Some(IN_AN_HOUR)),
        ("429 Try again in 20ms", json!({}), Some("2026-12-25T15:00:10Z")),
        ("503 no", json!({ "x-ratelimit-reset-requests": "20h" }), None),
        ("400 no", json!({ "retry-after": "3600" }), None),
    ] {
        let error = ProviderError { details: vec![&headers], ..ProviderError::new(message) };
        let expected = expected.map(|it| it.parse().unwrap());
        assert_eq!(error.read(AT.parse().ok()).resets_at, expected, "{message} {headers}");
    }
}

#[test]
fn the_message_has_the_providers_own_words_and_no_json() {
    for (message, body, expected) in [
        (r#"429 {"error":{"type":"x","message":"Wait."}} See it."#, "", "429 Wait. See it."),
        (
            r#"{"message":"Upstream failed","metadata":{"raw":"{\"error\":\"Why.\"}"}}"#,
            "",
            "Upstream failed · Why.",
        ),
        ("Its own words.", r#"{"error":{"message":"Why."}}"#, "Its own words. · Why."),
        ("Why.", r#"{"error":{"message":"Why."}}"#, "Why."),
        ("Bad Gateway", "<html>a page</html>", "Bad Gateway"),
        (r#"400 {"code":7}"#, "", r#"400 {"code":7}"#),
    ] {
        let body = json!(body);
        let error = ProviderError { details: vec![&body], ..ProviderError::new(message) };
        assert_eq!(error.read(None).message, expected);
    }
}

#[test]
fn a_huge_or_deeply_nested_error_is_judged_by_its_start() {
    let nested = (0..12).fold("no".to_owned(), |inner, _| json!({ "error": inner }).to_string());
    for rest in ["{\"a\":".repeat(200_000), "é retry in ".repeat(100_000), nested] {
        assert_eq!(read(&format!("429 {rest}")).cause, Cause::UsageLimit);
    }
}

#[test]
fn a_refused_history_is_one_whatever_its_status_and_its_tools_names() {
    assert_all(
        Cause::Request,
        &[
            "500 Jinja Exception: conversation roles must alternate user/assistant/...",
            "400 messages.3.content.0.tool_use.name: tool 'check_quota_error' is not known",
            "400 Invalid 'input[5].name': 'mcp__billing__get_credit_limit' does not match pattern",
        ],
    );
}

#[test]
fn a_cap_is_a_limit() {
    let messages = ["400 Free tier limit reached", "400 This would exceed your monthly spend cap"];
    assert_all(Cause::UsageLimit, &messages);
}

#[test]
fn a_breach_of_terms_is_a_refusal_by_policy() {
    let messages = ["400 It violates our Terms of Service", "400 Against our Acceptable Use terms"];
    assert_all(Cause::Policy, &messages);
}
