"""nunn-lab: a local web page for inspecting networks. Python computes; JavaScript renders."""
