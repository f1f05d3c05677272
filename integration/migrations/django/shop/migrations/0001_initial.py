from django.db import migrations, models


def key() -> tuple[str, models.Field]:
    return "id", models.BigAutoField(primary_key=True)


class Migration(migrations.Migration):
    operations = [
        migrations.CreateModel(
            "Tag", [key(), ("label", models.SlugField(db_column="text"))], {"db_table": "tags"}
        ),
        migrations.CreateModel("Buyer", [key(), ("friends", models.ManyToManyField("self"))]),
        migrations.CreateModel("Draft", [key(), ("tags", models.ManyToManyField("shop.Tag"))]),
        migrations.CreateModel("Report", [key()], {"managed": False}),
        migrations.CreateModel(
            "Order",
            [
                key(),
                ("total", models.IntegerField()),
                ("note", models.TextField()),
                ("buyer", models.ForeignKey("shop.Buyer", models.CASCADE)),
                ("tags", models.ManyToManyField("shop.Tag")),
            ],
        ),
    ]
