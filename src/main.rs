//! The `tandem` command.

fn main() -> std::process::ExitCode {
    tandem::run(tandem::DefaultConverter)
}
