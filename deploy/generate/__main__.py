from deploy.generate import files

for path, content in files.contents():
    path.write_text(content)
