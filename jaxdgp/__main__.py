from jaxdgp.cli.main import run

run()
