from tests.service.databases import database_url, postgres_url, storage_settings, store  # noqa: F401
