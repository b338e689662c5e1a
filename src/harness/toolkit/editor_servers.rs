//! The editor's MCP servers, for a harness whose adapter does not start them.

use std::path::PathBuf;
use std::sync::Arc;

use anyhow::Result;
use serde_json::{Map, Value, json};

use crate::harness::Program;
use crate::harness::consulting::SERVER_NAME;
use crate::platform::private;

/// The stdio and HTTP servers among the protocol's entries, as an `mcpServers` table has them.
/// `quote` keeps the harness from expanding the value of a variable or of a header.
pub fn by_name(servers: &[Value], quote: fn(&str) -> String) -> Map<String, Value> {
    let table = |pairs: &Value| -> Value {
        let pairs = pairs.as_array().into_iter().flatten();
        pairs
            .filter_map(|pair| Some((pair["name"].as_str()?, quote(pair["value"].as_str()?))))
            .collect()
    };
    let mut all = Map::new();
    for server in servers {
        let name = server["name"].as_str().unwrap_or_default();
        // The launch has tandem's own server already.
        if name.is_empty() || name == SERVER_NAME {
            continue;
        }
        let entry = match server["type"].as_str() {
            None | Some("stdio") => {
                let args = server["args"].as_array().cloned().unwrap_or_default();
                json!({ "command": server["command"], "args": args, "env": table(&server["env"]) })
            }
            Some("http") => json!({ "url": server["url"], "headers": table(&server["headers"]) }),
            Some(_) => continue,
        };
        all.insert(name.replace(|it: char| !it.is_ascii_alphanumeric() && it != '-', "_"), entry);
    }
    all
}

/// Writes a private file that lasts as long as the program. A server's settings may hold secrets, which
/// other users could read in the arguments, and the model in the environment.
pub fn store(program: &mut Program, servers: Map<String, Value>) -> Result<PathBuf> {
    let parent = program.env.tandem_home().join("run");
    private::create_folder(&parent)?;
    let folder = tempfile::Builder::new().prefix("editor-servers-").tempdir_in(parent)?;
    let file = folder.path().join("mcp.json");
    private::replace(&file, &json!({ "mcpServers": servers }).to_string())?;
    program.cleanup = Some(Arc::new((program.cleanup.take(), folder)));
    Ok(file)
}
