"""One module for each resource: its serializers, then its routes. They parse, authorise and delegate."""
