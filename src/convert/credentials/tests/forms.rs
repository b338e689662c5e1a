//! What is masked, and what only resembles it.

use base64::Engine;
use base64::engine::general_purpose::STANDARD;

use super::{START, assert_masks, assert_unchanged, masked, random};

const HEX: &str = "9f86d081884c7d659a2feaa0c55ad015a3bf4f1b";

fn web_token() -> String {
    ["eyJhbGciOiJSUzI1NiJ9", &format!("eyJ{}", random(400)), &random(86)].join(".")
}

fn key_lines() -> Vec<String> {
    let label = ["RSA PRIVATE", "KEY-----"].join(" ");
    let body = [format!("{}+/", random(62)), random(64), format!("{START}==")];
    [&[format!("-----BEGIN {label}")], &body[..], &[format!("-----END {label}")]].concat()
}

#[test]
fn a_vendors_token_is_masked_whole_wherever_it_stands() {
    let tokens = [
        format!("sk-ant-api03-{}_-AA", random(90)),
        format!("sk-proj-{}", random(150)),
        format!("sk-{}", &HEX[..32]),
        format!("ghp_{}", random(36)),
        format!("ghs_123456_{}", web_token()),
        format!("github_pat_11{}_{}", random(20), random(59)),
        format!("glpat-{}.01.{}", random(27), random(9)),
        format!("xoxb-1234567890-1234567890-{}", random(24)),
        format!("sk_live_{}", random(24)),
        format!("AIza{}", random(35)),
        format!("AQ.Ab8{}", random(47)),
        format!("AKIA{}", "Q7".repeat(8)),
        format!("ABSK{}==", random(120)),
        format!("IQoJb3JpZ2lu{}//////////{}=", random(40), random(900)),
        format!("hf_{}", random(34)),
        format!("hvs.{}", random(90)),
        format!("SG.{}.{}", random(22), random(43)),
        format!("{}.atlasv1.{}", random(14), random(67)),
        format!("123456789:AA{}", random(33)),
        format!("a_c8Q~{}", random(34)),
        web_token(),
    ];
    let places =
        ["§", "KEY=§\r\n", "é\"§\",", "a\\n§ b", "\x1b[01;31m\x1b[K§\x1b[m", "k%3D§&", "It is §."];
    for token in tokens {
        assert_masks(&token, &places);
    }
}

#[test]
fn a_webhook_keeps_its_host() {
    let path = format!("T01ABCDEF/B02ABCDEF/{}", random(24));
    assert_masks(&path, &["https://hooks.slack.com/services/§ now"]);
}

#[test]
fn a_token_in_a_header_is_masked() {
    let forms = [
        "Authorization: Bearer §",
        r#"{"Authorization": "Basic §"}"#,
        r#"{\"authorization\":\"Basic §\"}"#,
        "Authorization: 'Basic §'",
        "curl -H 'Authorization: token §' url",
        "curl -H \"X-Api-Key: §\" url",
        "Proxy-Authorization: §",
        "PRIVATE-TOKEN: §",
        "Ocp-Apim-Subscription-Key: §",
        r#"request.setHeader("Authorization", "Basic §");"#,
        "headers['Authorization'] = 'Basic §'",
        "Cookie: theme=dark; sessionid=§; lang=en",
        "curl -b \"sessionid=§\" url",
        "curl -sb 'theme=dark; sid=§' url",
    ];
    assert_masks(&random(40), &forms);
    assert_masks(HEX, &forms);
    assert_masks(&format!("12|{}", random(40)), &["Bearer §"]);
}

#[test]
fn a_short_login_in_base64_is_masked() {
    let forms = ["Authorization: Basic §", r#"{"auths": {"ghcr.io": {"auth": "§"}}}"#, "_auth=§"];
    assert_masks(&STANDARD.encode("me:hunter"), &forms);
}

#[test]
fn a_token_after_its_name_is_masked() {
    let forms = [
        "AWS_SECRET_ACCESS_KEY=§\n",
        "export API_TOKEN='§'",
        "API_KEY_PROD=§",
        "aws_session_token = §",
        "aws configure set aws_secret_access_key § --profile work",
        "AWS Secret Access Key [None]: §",
        "secret_key = \"§\"",
        "os.environ[\"AWS_SECRET_ACCESS_KEY\"] = \"§\"",
        "os.Setenv(\"API_KEY\", \"§\")",
        "const API_KEY: &str = \"§\";",
        "client(api_key=\"§\", retries=3)",
        "{ clientSecret: '§', id: 1 }",
        "'api_key' => '§',",
        "- name: AWS_SECRET_ACCESS_KEY\n  value: §\n",
        "pod.yaml-7-  - name: API_TOKEN\npod.yaml-8-    value: \"§\"\n",
        r#"{"name": "API_TOKEN", "value": "§"}"#,
        r#"<add key="ApiKey" value="§" />"#,
        "<apiKey>§</apiKey>",
        "api_key: >-\n  §\n",
        "//registry.npmjs.org/:_authToken=§",
        "ENV API_TOKEN §",
        "deploy --token § --yes",
        "deploy --api-key=§",
        "https://example.com/a?access_token=§&page=2",
        "AccountName=me;AccountKey=§;EndpointSuffix=core.windows.net",
        "API key: §",
        "AZURE_DEVOPS_PAT=§",
        "GITHUB_PAT: §\n",
        "process.env.API_KEY || \"§\";",
        "env[\"API_KEY\"] ?? '§'",
        "os.getenv(\"API_KEY\") or \"§\"",
        "gh secret set DEPLOY --body §",
        "gh secret set DEPLOY -b \"§\" --repo a/b",
        "https://b.s3.amazonaws.com/a?X-Amz-Expires=60&X-Amz-Signature=§&x-id=GetObject",
        "\x1b[01;31m\x1b[KAPI_KEY\x1b[m\x1b[K=§",
        "Access key ID,Secret access key\r\nid,§\r\n",
    ];
    assert_masks(HEX, &forms);
    assert_masks(&format!("{}/+{}", random(18), random(20)), &forms);
}

#[test]
fn a_key_in_hexadecimal_is_masked_in_a_variable_or_a_query() {
    let forms = ["AZURE_OPENAI_KEY=§", "  MAILGUN_KEY: §\n", "https://example.com/v1?key=§&q=1"];
    assert_masks(&HEX[..32], &forms);
}

#[test]
fn a_long_value_is_masked_to_its_end() {
    let forms = ["    client-key-data: §\n", "\"SessionToken\": \"§\",", "?sv=2022&sig=§&se=1"];
    assert_masks(&format!("{}==", random(3000)), &forms);
}

#[test]
fn an_aws_secret_is_masked_after_its_id() {
    let pair = format!("Credentials(\"AKIA{}\", \"{}\")", "Q7".repeat(8), random(40));
    assert!(!masked(&pair).contains(START));
}

#[test]
fn a_password_in_a_setting_or_a_command_is_masked() {
    let forms = [
        "DB_PASSWORD=§\n",
        "PGPASSWORD=§ psql",
        "  password: §\n",
        "password = §\n",
        "spring.datasource.password=§\n",
        r#"{"password": "§", "user": "me"}"#,
        "<password>§</password>",
        "psql 'host=db password=§ dbname=app'",
        "helm install --set auth.password=§ db chart",
        "jdbc:sqlserver://db;user=me;password=§;encrypt=true",
        "Server=db;User Id=me;Password=§;Encrypt=true",
        "jdbc:postgresql://db/app?user=me&password=§&ssl=true",
        "machine example.com login me password §\n",
        "machine example.com\n  login me\n  password §\n",
        "db.example.com:5432:app:me:§\n",
        "*:*:*:me:§\n",
        "User name,Password,Console sign-in URL\nme,§,https://example.com\n",
        "requirepass §\n",
        "CREATE USER me WITH PASSWORD '§';",
        "CREATE USER me IDENTIFIED BY '§';",
        "mysql -u root -p§ app",
        "mysql --password=§ app",
        "docker login -u me --password § ghcr.io",
        "docker login -u me -p § ghcr.io",
        "sshpass -p '§' ssh -p 2222 host",
        "redis-cli -h db -a § ping",
        "curl -s \\\n  -u me:§ https://example.com",
        "me:§@tcp(db:3306)/app",
        "DB_PW=§\n",
        "DB_PASSWORD=${DB_PASSWORD:-§}",
        "PASSWORD=\"${1:-§}\"",
        "connect db/${DB_PASSWORD:-§}/app",
        "requests.get(url, auth=(\"bob\",\"§\"))",
        "HTTPBasicAuth(user, '§')",
        "curl -su me:§ url",
        "curl -sSu me:§ url",
        "echo § | docker login -u me --password-stdin",
        "printf '%s' '§' | podman login --password-stdin",
        "cd app && echo \"§\" | sudo -S ls",
        "echo 'me:§'|chpasswd",
        "sqlplus me/§@db",
        "sqlplus -S me/§ @script.sql",
        "jdbc:oracle:thin:me/§@db:1521/app",
        "docker compose -p app exec db mysql -uroot -p§",
        "0 3 * * * /usr/bin/mysqldump -p§ app",
        "git pull && sudo mariadb-dump -p§ app",
        "find . -exec mysql -p§ app",
        r#"{"command":"git pull\nmongosh -u me -p § app"}"#,
        "-mysql -p§ app",
        "ldapsearch -D cn=me -w § uid=me",
    ];
    for password in ["hunter2", "Tr0ub4dor&3x", "s3cr3t!Pw", &random(24)] {
        assert_masks(password, &forms);
    }
}

#[test]
fn a_password_in_a_url_is_masked() {
    let forms = [
        "postgres://app:§@db/x",
        "redis://:§@cache:6379",
        "smtp://me@example.com:§@smtp.example.com:587",
        "\"https://me:§@example.com/a@b\"",
    ];
    for password in ["swordfish", "p@ss1word", "ab/c1+d=", "a@b/c1d", "%40bc1", "a#b?c123"] {
        assert_masks(password, &forms);
    }
}

#[test]
fn a_token_in_place_of_a_user_is_masked() {
    let forms =
        ["https://§@example.com/a", "https://§:x-oauth-basic@example.com", "curl -u §: url"];
    assert_masks(HEX, &forms);
}

#[test]
fn a_private_key_is_masked_whatever_wraps_its_lines() {
    for between in [
        "\n",
        "\r\n",
        " ",
        "\n+",
        "\n    12\t",
        "\\n",
        "\\n\" +\n  \"",
        "\nconfig/keys/deploy-key.pem:12:",
        "\x1b[m\n\x1b[32m+\x1b[m\x1b[32m",
        "\nweb-1  | ",
        "\n2026-01-02T03:04:05.678Z INFO [server] ",
    ] {
        let result = masked(&(key_lines().join(between) + between + "after"));
        assert!(!result.contains(START), "{result}");
        assert!(result.ends_with(&format!("KEY-----{between}after")), "{result}");
        assert_eq!(masked(&result), result);
    }
}

#[test]
fn a_private_key_without_its_end_is_masked() {
    let lines = key_lines();
    assert_masks(&lines[1..3].join("\n"), &[&format!("{}\n§\nafter", lines[0])]);
}

#[test]
fn a_private_key_without_its_start_is_masked() {
    let lines = key_lines();
    assert_masks(&(lines[1..4].join("\n") + "\n"), &[&format!("$ tail key\n§{}", lines[4])]);
}

#[test]
fn a_private_key_in_base64_is_masked() {
    assert_masks(&STANDARD.encode(key_lines().join("\n")), &["deploy: §\n"]);
}

#[test]
fn a_certificate_stays() {
    let certificate = key_lines().join("\n").replace("RSA PRIVATE KEY", "CERTIFICATE");
    assert_unchanged(&[&certificate, &format!("ca-data: {}", STANDARD.encode(&certificate))]);
}

#[test]
fn hashes_and_ids_stay() {
    assert_unchanged(&[
        HEX,
        &format!("cache_key: {HEX}"),
        &format!("CACHE_KEY={0} key = \"{0}\" GIT_KEY={HEX}", &HEX[..32]),
        &format!("the token {HEX} was renamed"),
        &format!("password_hash = \"{HEX}\""),
        &format!("\"nextPageToken\": \"{}\"", random(40)),
        &format!("PUBLIC_KEY={}", random(44)),
        &format!("token: \"0x{HEX}\""),
        &format!("docker://alpine:3.18@sha256:{HEX}"),
        &format!("task-{HEX}"),
        &format!("data:application/json;base64,eyJ2ZXJzaW9u{}", random(400)),
        &format!("version.py,sha256=qaN-fw_{}", random(36)),
        "key_id = \"0193b0c4-7e2a-7c3d-9f00-5b1e2d3c4a5f\"",
        "data:image/png;base64,iVBORw0KGgoAKIAQ7Q7Q7Q7Q7Q7Q7Q7/AAAANSUhEUg==",
    ]);
}

#[test]
fn code_stays() {
    assert_unchanged(&[
        "Bearer OAuth2AccessTokenResponse",
        "bearer token_v2_expires_at",
        "sk-fading-circle-item-with-a-long-name npm_config_ignore_scripts hf_hub_download",
        "if text.starts_with(\"-----BEGIN PRIVATE KEY-----\") { parse(text) }",
        "let password = hash2(input);",
        "password = self.password1\n",
        "password = new_password2\n",
        "password: Option<Base64String>,",
        "login(user, password=password2)",
        "token = base64.b64encode(raw)",
        "api_key = settings.OPENAI_API_KEY_V2\n",
        "[\"password\", \"sha256\"]",
        "\"password\": \"At least 8 characters\"",
        "socks5h://<username>:<password>@proxy-host",
        "#define GL_STENCIL_PASS_DEPTH_PASS 0x0B96",
        "def put(private_key: ed25519.Ed25519PrivateKey, out)",
        "the pipe identified by `address`",
        "NAME_PAT = \"[A-Za-z0-9_]+[A-Z]{2,8}x\"",
        "auth = (\"basic\", \"digest\")",
        "tokenizer: \"cl100k_base\"",
    ]);
}

#[test]
fn paths_ports_and_addresses_stay() {
    assert_unchanged(&[
        "bearer docs/auth/oauth2-flow.md",
        "https://example.com:8080/a@b ssh://git@host http://localhost:3000/@scope/name1",
        "git+ssh://git@github.com:org/repo2@v1.2",
        "PWD=/home/me/project1",
        "pwd: /home/me/x1",
        "DB_PASSWORD=/run/secrets/db1",
        "SECRET=arn:aws:secretsmanager:eu-west-1:123456789012:secret:db-q7Zk2x",
        "docker run --name mongo -p 27017:27017 -u 1000:1000 mongo",
        "mysql -u root -p shop2 && mkdir -p build1",
        "2001:db8:5432:1:2:abcd",
    ]);
}

#[test]
fn a_programs_name_as_an_argument_makes_no_password() {
    assert_unchanged(&[
        "cargo test login -p auth-service",
        "cargo test --features mongo -p my_crate",
        "git log -S login -p src/auth.rs",
        "pytest tests/test_mongo.py -p no:cacheprovider",
        "gcc mysql_test.c -pthread",
        "c++ -lmysqlclient -pedantic a.cc",
        "find /var/lib/mysql -print",
        "sudo find /etc/ldap -writable",
        "docker run --name mongo -p 27017:27017/tcp",
        "docker compose -f mongo.yml -p myproject up",
        "docker run curlimages/curl -u node:node",
        "mkdir mongo -p data/db",
        "grep ldap -w config.yml",
    ]);
}

#[test]
fn references_and_placeholders_stay() {
    assert_unchanged(&[
        "postgres://user:password@host redis://:${PASS}@host",
        "Bearer authentication, Bearer YOUR_ACCESS_TOKEN_HERE, `Bearer ${token}`",
        &["sk-ant-", "api03-your-api-key-goes-here"].concat(),
        &["sk-proj-", "your-api-key-goes-here"].concat(),
        &["glpat-", "REPLACE_WITH_YOUR_TOKEN"].concat(),
        &format!("ghp_{}", "x".repeat(36)),
        "API_KEY=$OPENAI_KEY_2024_PRODUCTION",
        "password: ${{ secrets.DB_PASSWORD1 }}",
        "PASSWORD=<password1> DB_PASSWORD=changeme PASSWORD=********",
        "curl -u $USER:$TOKEN url",
        "echo $TOKEN | docker login --password-stdin; cat pw1.txt | sudo -S ls",
        "DB_PASSWORD=${DB_PASSWORD:-$OTHER1} gh secret set REGION --body europe",
        "sqlplus / as sysdba; sqlplus user/password@db",
        "the --password argument is required",
    ]);
}
