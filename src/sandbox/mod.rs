//! A scratch home with a cleared environment and a scripted model. The real harnesses run in it
//! with no account, and with no way to the user's sessions or providers.

mod install;
pub(crate) mod model;

use std::path::PathBuf;
use std::sync::Arc;

use anyhow::{Context, Result};
use serde_json::{Value, json};
use tempfile::TempDir;

use crate::convert::Converter;
use crate::harness::{self, AdapterProgram, HarnessRef};
use crate::platform::environment::Environment;
use crate::platform::private;
use crate::session::Client;
pub use install::{TestedSet, check_runs};
use model::Model;

/// The prompt that plays a harness's [`harness::ToolScript`].
pub const USE_TOOLS: &str = "#do:tools";
/// The prompt that is answered with a usage limit.
pub const MEET_LIMIT: &str = "#do:usage-limit";

/// What programs need in order to start and to draw; none of it is a credential.
const PASSED_ON: [&str; 8] =
    ["PATH", "TERM", "COLORTERM", "LANG", "LC_ALL", "SHELL", "TMPDIR", "NO_COLOR"];

pub struct Installed {
    pub harness: HarnessRef,
    pub path: PathBuf,
    pub version: Option<semver::Version>,
}

pub struct Sandbox {
    pub env: Environment,
    pub model: Model,
    /// Last, so that it is removed after the model has stopped.
    folder: TempDir,
}

pub fn cache_folder(user: &Environment) -> PathBuf {
    user.folder("XDG_CACHE_HOME", ".cache").join("tandem")
}

impl Sandbox {
    pub fn start(user: &Environment, programs: &[Installed]) -> Result<Self> {
        // Not in the system's temporary folder, where Codex refuses to put its helpers.
        let parent = cache_folder(user);
        private::create_folder(&parent)?;
        let folder = tempfile::Builder::new().prefix("sandbox-").tempdir_in(&parent);
        let folder =
            folder.with_context(|| format!("cannot create a folder in {}", parent.display()))?;
        let root = folder.path().canonicalize()?;
        let mut env = Environment::cleared(&root.join("home"), &root.join("project"));
        for path in [&env.cwd, &env.tandem_home(), &root.join("model/scripts")] {
            private::create_folder(path)?;
        }
        let model = Model::start(&root.join("model"))?;
        for name in PASSED_ON {
            if let Some(value) = user.get(name) {
                env.set(name, value);
            }
        }
        // Anything meant for another host goes to the model, which refuses to pass it on.
        for name in ["HTTP_PROXY", "HTTPS_PROXY", "http_proxy", "https_proxy"] {
            env.set(name, format!("http://127.0.0.1:{}", model.port()));
        }
        for name in ["NO_PROXY", "no_proxy"] {
            env.set(name, "127.0.0.1");
        }
        let mut config = toml_edit::DocumentMut::new();
        config["harnesses"] = toml_edit::value(
            programs.iter().map(|it| it.harness.name()).collect::<toml_edit::Array>(),
        );
        for Installed { harness, path: program, version } in programs {
            install::prefer_own_node(&mut env, program);
            config[harness.name()] = toml_edit::table();
            config[harness.name()]["binary"] = toml_edit::value(program.to_string_lossy().as_ref());
            let sandboxing = harness.spec().sandbox;
            let sandboxing =
                sandboxing.with_context(|| format!("{harness} has no scripted model"))?;
            (sandboxing.prepare)(&mut env, model.port())?;
            let harness::ToolScript { audience, script, .. } =
                (sandboxing.tool_script)(version.as_ref());
            std::fs::write(
                root.join(format!("model/scripts/tools.{audience}.json")),
                script.to_string(),
            )?;
        }
        std::fs::write(
            root.join("model/scripts/usage-limit.json"),
            usage_limit_script().to_string(),
        )?;
        std::fs::write(env.tandem_home().join("config.toml"), config.to_string())?;
        Ok(Self { env, model, folder })
    }

    /// Call before any client is opened.
    pub fn use_adapter(&self, harness: HarnessRef, adapter: &AdapterProgram) -> Result<()> {
        let path = self.env.tandem_home().join("config.toml");
        let mut config: toml_edit::DocumentMut = std::fs::read_to_string(&path)?.parse()?;
        let program = adapter.path.to_string_lossy().into_owned();
        let words = toml_edit::Array::from_iter([&program].into_iter().chain(&adapter.args));
        config[harness.name()]["acp"] = toml_edit::value(words);
        Ok(std::fs::write(path, config.to_string())?)
    }

    pub fn client(&self, converter: &Arc<dyn Converter>) -> Result<Client> {
        Client::open(self.env.clone(), Arc::clone(converter))
    }

    pub fn model_folder(&self) -> PathBuf {
        self.folder.path().join("model")
    }
}

/// The script for [`MEET_LIMIT`].
fn usage_limit_script() -> Value {
    let error =
        json!({ "type": "usage_limit_reached", "message": "You have reached your usage limit" });
    let headers = json!({ "x-should-retry": "false", "retry-after": "3600" });
    json!([[{ "status": 429, "headers": headers, "body": { "type": "error", "error": error } }]])
}
